"""Signs of life from work that turns out to be long. Only the main thread gives them: the panel shows its own."""

import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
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


@dataclass
class _Timed:
    """A piece of work that is being timed."""

    task: str
    token: object
    start: float = field(default_factory=time.monotonic)
    context: Context = field(default_factory=copy_context)  # By it, Jupyter knows the cell in which to print.
    line: str = ""

    def show(self) -> None:
        seconds = time.monotonic() - self.start
        line = f"{self.task}: {int(seconds)} s"
        if seconds >= _QUIET_SECONDS and _OPEN[-1] is self.token and line != self.line:
            self.line = line
            self.context.run(print, "\r" + line, end="", file=sys.stderr, flush=True)


class _Clock:
    """One thread for a run of calls, as starting and joining one for each would take longer than a small fit does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work: _Timed | None = None
        self._thread: threading.Thread | None = None

    def watch(self, work: _Timed | None) -> None:
        """Once this returns, nothing more is shown of earlier work."""
        with self._lock:
            self._work = work
            if work and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._tick, name="deconv_lab clock", daemon=True)
                self._thread.start()

    def _tick(self) -> None:
        while True:
            time.sleep(_QUIET_SECONDS / 4)
            with self._lock:
                if self._work is None:
                    self._thread = None
                    return
                self._work.show()


_CLOCK = _Clock()


@contextmanager
def elapsed(task: str) -> Iterator[None]:
    """A clock, for work that has no parts to count. It gives way to any bar."""
    if _OPEN or not _on_main_thread():
        yield
        return
    with _opened() as token:
        work = _Timed(task, token)
        try:
            _CLOCK.watch(work)
            yield
        finally:
            _CLOCK.watch(None)
            if work.line:
                print("\r" + " " * len(work.line), end="\r", file=sys.stderr, flush=True)
