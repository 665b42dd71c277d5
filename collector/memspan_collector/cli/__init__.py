"""The `memspan` command, one module for each subcommand."""
