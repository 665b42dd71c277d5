"""Removing data on purpose: `prune` and `erase`."""
