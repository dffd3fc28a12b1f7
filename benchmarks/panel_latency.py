"""How long the panel takes to answer a drag or a click, measured in real JupyterLab under headless Chromium.

    python -m benchmarks.panel_latency [--rows 1000000] [--moves 10] [--methods likelihood kernel] [--zeros 0.5]

A time runs from the browser's pointer event to the first frame drawn after the answer's last change to the page.
Bands follow once the pointer rests, and are not in it. "Burst" is the wait after the last of 60 unpaused moves.
"""

import argparse
import itertools
import os
import statistics

from tests.browser import harness

SETUP = """
import numpy as np, deconv_lab as dl
rng, noise = np.random.default_rng(0), dl.Laplace(sd=0.7)
def panel(d, n, zeros, **options):
    x = rng.normal(size=(n, d)) * 0.8 + rng.choice([-1.2, 1.2], size=(n, 1))
    x[: int(zeros * n)] = 0
    return dl.deconvolve(x + noise.rvs(n * d, rng).reshape(n, d), noise, **options).panel()
"""
# A grip follows the pointer with no word from the kernel, so its changes do not count. The headline is the first part
# to be redrawn, and regains its interval with the band: from then on, changes are no longer the answer's.
WATCH = """root => {
    const log = (window.latency = { input: 0, end: 0, changed: 0, bare: false, banded: false });
    for (const type of ['mousemove', 'click'])
        addEventListener(type, e => Object.assign(log, { input: e.timeStamp, bare: false, banded: false }), true);
    log.whole = () => root.querySelector('.dl-headline').textContent.includes('(');
    const observer = new MutationObserver(changes => {
        if (changes.every(change => change.target.closest?.('.object_grp'))) return;
        log.changed = performance.now();
        log.banded ||= log.bare && log.whole();
        log.bare ||= !log.whole();
        if (!log.banded) requestAnimationFrame(() => setTimeout(() => { log.end = performance.now() }));
    });
    const what = { subtree: true, childList: true, attributeFilter: ['d', 'href'] };
    for (const part of root.querySelectorAll('.dl-board, .dl-headline')) observer.observe(part, what);
}"""


def timed(page, act):
    """Milliseconds from the last pointer event of `act` to the end of the answer."""
    act()
    page.wait_for_function(
        "latency.end > latency.input && latency.whole() && performance.now() - latency.changed > 250", polling=100
    )
    return page.evaluate("latency.end - latency.input")


def settle(lab):
    lab.page.wait_for_timeout(200)
    while lab.evaluate("p._runner.busy"):
        lab.page.wait_for_timeout(100)
    lab.page.wait_for_timeout(200)


def drag(lab, handle, moves, step):
    page, box = lab.page, handle.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    settle(lab)
    times = [timed(page, lambda k=k: page.mouse.move(x + k * step, y)) for k in range(1, moves + 1)]

    def sweep():
        page.mouse.move(x - 2 * step, y, steps=59)
        page.mouse.move(x - 4 * step, y)

    burst = timed(page, sweep)
    page.mouse.up()
    settle(lab)
    return times, burst


def clicks(lab, chart, moves):
    box = chart.bounding_box()
    places = [(0.45 + 0.1 * (k % 5), 0.2 + 0.03 * k) for k in range(moves)]
    points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in places]
    times = [timed(lab.page, lambda point=point: lab.page.mouse.click(*point)) for point in points]
    settle(lab)
    return times, None


def measure(lab, method, d, rows, moves, zeros):
    lab.open([SETUP, f"p = panel({d}, {rows}, {zeros}, method={method!r}); p"], f"{method}{d}.ipynb")
    lab.run()
    root = lab.output(1).locator(".dl-root")
    root.locator(".curve").first.wait_for(state="attached")
    root.evaluate(WATCH)

    def slider(name):
        return lambda: drag(lab, root.locator(f".dl-{name} .noUi-handle").first, moves, 5)

    cases = [
        ("Drag the bandwidth", "distribution", slider("bandwidth")),
        ("Drag the noise size", "distribution", lambda: drag(lab, root.locator(".dl-noise .noUi-handle"), moves, -6)),
        ("Drag the threshold", "distribution", lambda: drag(lab, root.locator(".dot").last, moves, 5)),
        ("Drag the penalty", "criterion", slider("penalty")),
        ("Click the surface", "surface", lambda: clicks(lab, root.locator(".bqplot").first, moves)),
    ]
    for name, view, act in cases if method == "kernel" else cases[1:3]:
        lab.evaluate(f"[p.update(bandwidth=None, penalty=None, noise_factor=None), p.show({view!r})]")
        lab.page.wait_for_timeout(1000)
        times, burst = act()
        wait = "" if burst is None else f"{burst:.0f}"
        print(f"| {method}, {d}-D | {name} | {statistics.median(times):.0f} | {max(times):.0f} | {wait} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--moves", type=int, default=10)
    parser.add_argument("--methods", nargs="+", default=["likelihood", "kernel"])
    parser.add_argument("--zeros", type=float, default=0, help="the share of true values that are exactly 0")
    arguments = parser.parse_args()
    print("| Fit | Action | Median (ms) | Slowest | Burst |\n|---|---|---|---|---|")
    with harness.serve() as server, harness.chromium() as browser:
        for method, d in itertools.product(arguments.methods, (1, 2)):
            with harness.Lab(server, browser, height=1300) as lab:
                measure(lab, method, d, arguments.rows, arguments.moves, arguments.zeros)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
