"""One BLAS thread, and memory kept at hand, for work that is hundreds of small products."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    # Once glibc has freed a block this large, it keeps smaller ones instead of handing each back to the system, whose
    # fresh pages can cost a third of the time of the draws. The block itself is never touched.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """NumPy and SciPy each keep a pool of spinning threads, which starve each other when calls alternate."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
