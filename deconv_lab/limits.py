"""The stated limits, checked before anything large is allocated."""

MEMORY_BYTES = 2**30
JOINT_COLUMNS = 4  # On a grid,
MIXTURE_COLUMNS = 20  # and as a mixture of normal laws.
FEWEST_ROWS = 3
MOST_COLUMNS = 10_000
MOST_GROUPS = 50


def require_memory(size: float, what: str, cure: str) -> None:
    """Refuse a step whose working arrays would take `size` bytes, if that is past the limit."""
    if size > MEMORY_BYTES:
        raise ValueError(
            f"{what} would need about {size / 2**30:,.1f} GB, over the limit of {MEMORY_BYTES / 2**30:.0f} GB. {cure}"
        )
