"""Where a written fact came from, inferred from its turn when the provider does not say."""
