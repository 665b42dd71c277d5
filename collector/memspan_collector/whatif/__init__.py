"""What a recorded turn would have been with other memories. Nothing here changes history."""
