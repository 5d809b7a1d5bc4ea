"""Solvers of ``|y - A(W)|^2 / 2 + lam R(W)`` for a tensor W."""
