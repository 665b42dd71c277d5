"""Reads spans into operations."""
