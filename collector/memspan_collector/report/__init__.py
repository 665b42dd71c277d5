"""Results as self-contained HTML: the page that `memspan report` writes, and notebook cells."""
