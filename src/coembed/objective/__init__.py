"""A model, a loss and their penalties as one convex function."""
