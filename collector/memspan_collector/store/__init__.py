"""Keeps operations. All SQL is in this package."""
