"""Families of distributions for the true value X, each fitted through any likelihood matrix."""
