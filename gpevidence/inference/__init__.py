"""Optimisation and integration of any target. Nothing here knows of a model."""
