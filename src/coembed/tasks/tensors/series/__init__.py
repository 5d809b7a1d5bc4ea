"""Completing series in time: folding, the time term, validation like the gaps, forecasts."""
