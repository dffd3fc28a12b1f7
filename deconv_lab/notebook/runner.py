"""Work done beside the kernel's thread, so that a panel keeps listening while it computes."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from deconv_lab.notebook.task import Abandoned, Task

PAUSE = 0.15  # Seconds without a new job before the later steps of the last one begin.
PATIENCE = 0.5  # Seconds after which work counts as long: it shows progress, and a new job displaces it.


@dataclass(frozen=True)
class Step:
    """`work` runs on the worker thread, and on the kernel's `done` takes its result or `failed` its exception."""

    label: str
    work: Callable[[], Any]
    done: Callable[[Any], None]
    failed: Callable[[Exception], None]


class Runner:
    """Runs one job at a time. Of the jobs that arrive meanwhile, only the newest is kept.

    A job is a sequence of steps. The first is normally left to finish, so that a drag is drawn as it goes; the others
    wait for a pause, and give way at once. With no event loop, as in a script, `submit` does the job before it returns.

    `progress` is given a description of long work, then "" when that ends.
    """

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._changed = threading.Condition()
        self._waiting: Sequence[Step] | None = None
        self._working = False
        self._label, self._began, self._first = "", 0.0, False  # Of the step in hand.
        self._task: Task | None = None
        self._abandon = False
        self._stops = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return self._working

    def submit(self, *steps: Step) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            self.run(*steps)
            return
        with self._changed:
            self._waiting = steps
            if not self._first or self._long:
                self._give_up()
            self._changed.notify()
            if not self._working:
                self._working = True
                threading.Thread(target=self._serve, args=(loop,), name="deconv_lab panel", daemon=True).start()
        if self._timer is None:
            self._timer = loop.call_later(PATIENCE, self._tick, loop)

    def run(self, *steps: Step) -> None:
        """Do a job here and now, in place of any other."""
        self.stop()
        for step in steps:
            try:
                step.done(step.work())
            except Exception as error:
                step.failed(error)
                return

    def stop(self) -> None:
        """Drop the job in hand and the one waiting. Nothing more of them is delivered."""
        with self._changed:
            self._waiting = None
            self._give_up()
            self._stops += 1
            self._changed.notify()

    def _give_up(self) -> None:
        self._abandon = True
        if self._task is not None:
            self._task.abandon()

    @property
    def _long(self) -> bool:
        return bool(self._label) and time.monotonic() - self._began >= PATIENCE

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            with self._changed:
                steps, stops, self._waiting = self._waiting, self._stops, None
                if steps is None:
                    self._working = False
                    break
                self._abandon, self._first = False, True
            self._attempt(steps, partial(_post, loop, self._deliver, stops))
        _post(loop, self._rest)

    def _attempt(self, steps: Sequence[Step], post: Callable[..., None]) -> None:
        for index, step in enumerate(steps):
            with self._changed:
                if index and self._changed.wait_for(lambda: self._abandon or self._waiting is not None, PAUSE):
                    return
                if self._abandon:
                    return
                task = self._task = Task(step.work)
                self._label, self._began, self._first = step.label, time.monotonic(), not index
            try:
                post(step, task.run(), None)
            except Abandoned:
                return
            except Exception as error:
                post(step, None, error)
                return
            finally:
                self._label, self._task = "", None

    def _deliver(self, stops: int, step: Step, result: Any, error: Exception | None) -> None:
        if stops != self._stops:
            return
        try:
            if error is not None:
                raise error
            step.done(result)
        except Exception as failure:
            step.failed(failure)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        self._timer = loop.call_later(PATIENCE / 2, self._tick, loop) if self._working else None
        long = self._long and not self._abandon
        self._progress(f"{self._label}… {time.monotonic() - self._began:.0f} s" if long else "")
        with self._changed:
            if self._long and self._waiting is not None:
                self._give_up()

    def _rest(self) -> None:
        if not self._working and self._timer is not None:
            self._timer.cancel()
            self._timer = None
            self._progress("")


def _post(loop: asyncio.AbstractEventLoop, callback: Callable[..., None], *arguments: Any) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(callback, *arguments)
