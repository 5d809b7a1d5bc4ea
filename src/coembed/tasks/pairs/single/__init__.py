"""Single questions to a recommender, with NumPy alone: no data frame, and nothing to compile."""
