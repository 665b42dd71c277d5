"""Append-only storage of operations."""
