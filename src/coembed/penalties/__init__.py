"""Penalties on the singular values of a matrix: their values, duals and proximal maps."""
