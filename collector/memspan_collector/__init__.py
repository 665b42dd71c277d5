"""Keeps memspan's spans and answers questions about them."""
