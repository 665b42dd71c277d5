"""Pure functions over recorded operations. Nothing here knows how they are stored."""
