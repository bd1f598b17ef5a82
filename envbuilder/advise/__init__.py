"""Estimate whether a model fits in a GPU's memory, and suggest training settings."""
