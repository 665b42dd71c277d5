"""One module for each memory provider or model client. None imports its library."""
