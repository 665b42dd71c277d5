"""One module for each memory provider. None imports its provider."""
