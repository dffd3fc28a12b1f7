"""The user's tables as rows, and sums over them."""
