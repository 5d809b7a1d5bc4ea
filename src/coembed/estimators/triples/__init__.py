"""The context recommender, and the link predictor's form with relations."""
