"""Array algebra that knows nothing of models."""
