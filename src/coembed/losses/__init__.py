"""Convex losses of the scores ``queries @ targets.T``."""
