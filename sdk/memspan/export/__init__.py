"""Sends spans on to an OTLP endpoint, or to the host's own tracer provider."""
