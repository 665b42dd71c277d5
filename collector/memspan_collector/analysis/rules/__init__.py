"""One small function for each kind of finding. docs/rules.md describes them."""
