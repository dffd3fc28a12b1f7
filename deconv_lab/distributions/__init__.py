"""The distributions that fits return."""
