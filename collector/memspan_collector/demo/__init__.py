"""A scripted agent with planted memory bugs, recorded through the real SDK."""
