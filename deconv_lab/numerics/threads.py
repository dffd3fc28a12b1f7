"""One BLAS thread for work that is hundreds of small products."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """NumPy and SciPy each keep a pool of spinning threads, which starve each other when calls alternate."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
