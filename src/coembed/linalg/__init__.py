"""Threaded products, matrix-free operators, spectral routines and L-BFGS."""
