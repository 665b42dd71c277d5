"""Checks new turns as they arrive, and publishes metrics and findings."""
