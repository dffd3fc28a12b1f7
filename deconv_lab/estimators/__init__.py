"""The estimators, each a short recipe over `core` that turns a `Sample` into an `Estimate`."""
