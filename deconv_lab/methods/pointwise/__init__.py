"""The density estimator with a bandwidth for each point."""
