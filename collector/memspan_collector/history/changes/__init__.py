"""The tests behind `changed_values`: reading a sentence, and each kind of change."""
