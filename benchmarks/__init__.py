"""Benchmarks against implicit and LightFM. Run `make bench DATA=folder`."""
