"""A progress bar for work that turns out to be long."""

import threading
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 1.0


def progress(items: Collection[T], task: str, unit: str) -> Iterator[T]:
    """Only the main thread shows it: the panel works in another, and shows its own."""
    if len(items) < 2 or threading.current_thread() is not threading.main_thread():
        yield from items
        return
    from tqdm import tqdm

    yield from tqdm(items, desc=task, unit=unit, delay=_QUIET_SECONDS, leave=False)
