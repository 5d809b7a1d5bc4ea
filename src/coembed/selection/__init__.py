"""The lam path and the other automatic choices."""
