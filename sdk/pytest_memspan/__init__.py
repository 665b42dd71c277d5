"""A package of its own, so that a test run which does not use memspan does not import it."""
