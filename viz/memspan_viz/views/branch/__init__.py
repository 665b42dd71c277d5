"""A turn with other memories, beside the turn as it was."""
