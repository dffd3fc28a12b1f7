import asyncio
import sys
import threading

import pytest

from deconv_lab.notebook import runner
from deconv_lab.notebook.runner import Runner, Step
from deconv_lab.results.wording import round_step


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(runner, "PAUSE", 0.01)


class Log:
    def __init__(self):
        self.results, self.errors, self.progress = [], [], []
        self.runner = Runner(self.progress.append)

    def step(self, work):
        return Step("Working", work, self.results.append, self.errors.append)

    async def rest(self):
        await until(lambda: not self.runner.busy)
        await asyncio.sleep(0.01)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


def endless(started):
    """Work that ends only when it is abandoned."""

    def work():
        started.set()
        while True:
            round_step(1.0)

    return work


def test_without_a_loop_a_job_is_done_at_once_and_stops_at_its_first_error():
    log = Log()
    log.runner.submit(log.step(lambda: 1), log.step(lambda: 1 / 0), log.step(lambda: 3))
    assert log.results == [1]
    assert [type(error) for error in log.errors] == [ZeroDivisionError]


def test_a_burst_is_answered_by_its_first_and_last_jobs(monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 60)

    async def main():
        log, started, gate = Log(), threading.Event(), threading.Event()
        log.runner.submit(log.step(lambda: (started.set(), gate.wait(), round_step(1))[-1]), log.step(lambda: "late"))
        await until(started.is_set)
        for k in range(2, 51):
            log.runner.submit(log.step(lambda k=k: k), log.step(lambda k=k: -k))
        gate.set()
        await log.rest()
        assert log.results == [1, 50, -50]

    asyncio.run(main())


def test_a_later_step_gives_way_to_a_new_job(monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 60)

    async def main():
        log, started = Log(), threading.Event()
        log.runner.submit(log.step(lambda: "quick"), log.step(endless(started)))
        await until(started.is_set)
        log.runner.submit(log.step(lambda: "new"))
        await log.rest()
        assert (log.results, log.errors) == (["quick", "new"], [])

    asyncio.run(main())


@pytest.mark.parametrize("ending", ["stop", "new job"])
def test_long_work_shows_progress_and_can_be_ended(monkeypatch, ending):
    monkeypatch.setattr(runner, "PATIENCE", 0.02)

    async def main():
        log = Log()
        log.runner.submit(log.step(endless(threading.Event())))
        await until(lambda: any(text.startswith("Working…") for text in log.progress))
        log.runner.stop() if ending == "stop" else log.runner.submit(log.step(lambda: "new"))
        await log.rest()
        assert log.results == ([] if ending == "stop" else ["new"])
        assert (log.progress[-1], log.errors) == ("", [])

    asyncio.run(main())


def test_a_debuggers_trace_function_stays_in_place():
    async def main():
        log = Log()
        log.runner.submit(log.step(sys.gettrace), log.step(sys.gettrace))
        await log.rest()
        return log.results

    def debugger(*_):
        return None

    before = threading.gettrace()
    threading.settrace(debugger)
    try:
        assert asyncio.run(main()) == [debugger] * 2
    finally:
        threading.settrace(before)


def test_the_worker_survives_stops_at_any_moment():
    async def main():
        log = Log()
        for k in range(150):
            log.runner.submit(log.step(lambda k=k: [round_step(1.0) for _ in range(200 * k)]))
            await asyncio.sleep(0.001 * (k % 7))
            log.runner.stop()
        log.runner.submit(log.step(lambda: "last"))
        await log.rest()
        assert (log.results[-1], log.errors) == ("last", [])

    asyncio.run(main())


def test_nothing_is_delivered_after_a_stop():
    async def main():
        log, finished = Log(), threading.Event()
        log.runner.submit(log.step(finished.set))
        finished.wait(20)
        log.runner.stop()
        await log.rest()
        assert log.results == []

    asyncio.run(main())


def test_results_and_errors_arrive_on_the_loops_thread():
    async def main():
        log, threads = Log(), []

        def done(worker):
            threads.extend([worker, threading.current_thread()])
            raise KeyError("in done")

        log.runner.submit(Step("", threading.current_thread, done, log.errors.append), log.step(lambda: 1 / 0))
        await log.rest()
        assert threads[0] is not threads[1] is threading.current_thread()
        assert [type(error) for error in log.errors] == [KeyError, ZeroDivisionError]

    asyncio.run(main())
