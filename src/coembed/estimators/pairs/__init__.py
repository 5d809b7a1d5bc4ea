"""The recommender and the link predictor, which share everything but their questions."""
