"""What recording costs the agent. docs/measurements.md gives the method."""
