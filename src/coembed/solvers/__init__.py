"""Grow, refine, certify."""
