"""Numerics on arrays: sample → spectrum → selection → projection → distribution."""
