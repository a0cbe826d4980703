"""Optimisation of any target. Nothing here knows of a model."""
