"""The score models for three or more sets, each with the solver that suits it."""
