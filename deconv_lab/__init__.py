"""The distribution of X from noisy readings Y = X + ε."""
