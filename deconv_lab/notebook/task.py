"""A call that another thread can give up, as Ctrl-C does on the main thread."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

_NUMERICAL = ("deconv_lab.", "numpy.", "scipy.")
_RETRY = 0.005  # Seconds between looks at the worker.


class Abandoned(BaseException):
    """Unwinds work whose result is no longer wanted."""


class Task:
    """`run` is called once, on the worker thread, and `abandon` from any other."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._thread: int | None = None
        self.abandoned = False

    def run(self) -> Any:
        try:
            with self._lock:
                if self.abandoned:
                    raise Abandoned
                self._thread = threading.get_ident()
            return self._work()
        finally:
            self._thread = None
            with self._lock:  # An exception on its way is sent by now,
                pass
            _arrive()  # and lands here at the latest.

    def abandon(self) -> None:
        with self._lock:
            first, self.abandoned = not self.abandoned, True
        if first and self._thread is not None:
            threading.Thread(target=self._interrupt, name="deconv_lab stop", daemon=True).start()

    def _interrupt(self) -> None:
        while True:
            with self._lock:
                if (thread := self._thread) is None:
                    return
                if sent := _may_leave(sys._current_frames().get(thread)):
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Abandoned))
            time.sleep(50 * _RETRY if sent else _RETRY)  # A pause, for the work's own clean-up.


def _arrive() -> None:
    """Python delivers a pending exception on entering a function."""


def _may_leave(frame: FrameType | None) -> bool:
    """Whether a thread is in numerical code, which holds no lock or file, and not amid an import."""
    module = "" if frame is None else f"{frame.f_globals.get('__name__')}."
    if not module.startswith(_NUMERICAL) or module.startswith(f"{__package__}."):
        return False
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is None
