"""What is worked out from a store, kept up to date in a local file that can be thrown away."""
