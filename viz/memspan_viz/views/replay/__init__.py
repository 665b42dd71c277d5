"""The replay page, with a module for each of its sections."""
