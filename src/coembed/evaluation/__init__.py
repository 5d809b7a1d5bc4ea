"""Ranking metrics and splits."""
