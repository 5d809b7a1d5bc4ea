"""Errors, the certificate, array types and threads."""
