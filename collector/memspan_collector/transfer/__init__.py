"""Files and endpoints: spans in, and spans out."""
