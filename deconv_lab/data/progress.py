"""Signs of life from work that turns out to be long. Only the main thread gives them: the panel shows its own."""

import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 1.0
_OPEN: list[object] = []  # A token for each bar or clock that is running, the innermost last.


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _opened() -> Iterator[object]:
    _OPEN.append(token := object())
    try:
        yield token
    finally:
        _OPEN.remove(token)


def progress(items: Collection[T], task: str, unit: str) -> Iterator[T]:
    """The items, with a bar."""
    if len(items) < 2 or not _on_main_thread():
        yield from items
        return
    from tqdm import tqdm

    with _opened():
        yield from tqdm(items, desc=task, unit=unit, delay=_QUIET_SECONDS, leave=False)


@contextmanager
def elapsed(task: str) -> Iterator[None]:
    """A clock, for work that has no parts to count. It gives way to any bar."""
    if _OPEN or not _on_main_thread():
        yield
        return
    done, start, lines = threading.Event(), time.monotonic(), list[str]()

    def tick() -> None:
        while not done.wait(_QUIET_SECONDS):
            if _OPEN[-1] is token:
                lines.append(f"{task}: {time.monotonic() - start:.0f} s")
                print("\r" + lines[-1], end="", file=sys.stderr, flush=True)

    with _opened() as token:
        (clock := threading.Thread(target=tick, name="deconv_lab clock", daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            clock.join()
            if lines:
                print("\r" + " " * len(lines[-1]), end="\r", file=sys.stderr, flush=True)
