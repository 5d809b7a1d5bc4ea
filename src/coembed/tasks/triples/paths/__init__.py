"""Paths of relations as evidence for a link."""
