"""Extreme deconvolution: a mixture of normal laws for many columns, each row with a normal noise of its own."""
