"""The panel in real JupyterLab, worked with the mouse."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import harness

expect.set_options(timeout=harness.TIMEOUT * 1000)

SETUP = """
import numpy as np, pandas as pd, deconv_lab as dl
from ipywidgets.widgets.widget import _instances
from deconv_lab.notebook.panel import Panel
rng, noise = np.random.default_rng(0), dl.Laplace(sd=0.7)
data = pd.DataFrame(rng.gamma(4, size=(2000, 2)) + noise.rvs(4000, rng).reshape(-1, 2), columns=["<i>a</i> $x$", "b"])
"""


class Screen:
    """The panel under the second cell, whose Python object is `p`."""

    def __init__(self, lab, cell, setup=SETUP):
        self.lab, self.page = lab, lab.page
        lab.open([setup, cell])
        lab.run()
        self.root = lab.output(1).locator(".dl-root")
        self.headline = self.root.locator(".dl-headline")
        self.root.locator(".curve").first.wait_for(state="attached")

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def turn_to(self, tab, words):
        self.press(tab)
        expect(self.root.locator(".dl-caption")).to_contain_text(words)

    def until(self, expression):
        """Wait until the panel is at rest and the expression holds in the kernel."""
        for _ in range(harness.TIMEOUT * 10):
            if self.lab.evaluate(f"bool(not p._runner.busy and ({expression}))"):
                return
            self.page.wait_for_timeout(100)
        pytest.fail(f"Never true: {expression}")

    def drag(self, handle, by, steps=5):
        handle.hover()
        box = handle.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + box["width"] / 2 + by, box["y"] + box["height"] / 2, steps=steps)
        self.page.mouse.up()

    def place(self, x, y, chart=0):
        """The page's coordinates of a point given in fractions of a chart."""
        area = self.root.locator(".bqplot").nth(chart).locator(".plotarea_background")
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]

    def grip(self, chart=0):
        return self.root.locator(".bqplot").nth(chart).locator(".dot").last

    def type(self, dial, text, enter=True):
        field = self.root.locator(f"{dial} input").first
        field.fill(text)
        if enter:
            field.press("Enter")

    def drag_box(self, start, end):
        self.page.mouse.move(*self.place(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.place(*end), steps=4)
        self.page.mouse.up()

    def sweep(self, chart):
        """Take a chart's grip to both ends in one drag. At each stop, the setting must be under the pointer."""
        self.grip(chart).hover()
        self.page.mouse.down()
        for x in (0.3, 0.11, 0.6, 0.99, 0.5):
            self.page.mouse.move(*self.place(x, 1, chart), steps=3)
            self.until(f"abs((c := p.view.charts[{chart}]).x.fraction(c.handle) - {x}) < 0.04")
        self.page.mouse.up()
        self.until("not any(canvas.held for canvas in p.board.canvases)")

    def overflow(self):
        """The text of whatever sticks out of the panel, or out of its figure."""
        return self.root.evaluate(
            """root => [...root.querySelectorAll('.tick text, .dl-ramp i, input, select, button, .dl-text')]
                .filter(part => {
                    const [inner, outer] = [part, part.closest('.bqplot') ?? root].map(e => e.getBoundingClientRect());
                    return inner.width && (inner.left < outer.left - 1 || inner.right > outer.right + 1);
                }).map(part => part.outerHTML)"""
        )


def test_one_column(lab):
    lab.page.set_viewport_size({"width": 800, "height": 1200})
    cell = "fit = dl.deconvolve(data.iloc[:, 0], noise, threshold=3, method='kernel'); p = fit.panel(); p"
    screen = Screen(lab, cell)
    root = screen.root
    expect(screen.headline).to_have_text(lab.evaluate("fit.headline()"))
    expect(root.locator(".dl-x-label")).to_have_text("<i>a</i> $x$")
    expect(lab.output(1).locator("img[alt='Distribution']")).to_be_hidden()
    assert lab.evaluate("p.changes") == {}

    screen.drag(screen.grip(), 80)
    screen.until("p.changes.get('threshold', 0) > 4")
    expect(screen.headline).to_have_text(lab.evaluate("p.fit.headline()"))

    curves = root.locator(".bqplot").inner_html()
    screen.drag(root.locator(".dl-bandwidth .noUi-handle"), 40, steps=40)
    screen.until("p.fit.bandwidth > 1.5 * fit.bandwidth and p.fit.bandwidth == p.tuning.bandwidths[0].field.value")
    assert root.locator(".bqplot").inner_html() != curves
    root.get_by_label("Likelihood fit").check()
    expect(root.locator(".dl-legend")).to_contain_text("Likelihood fit")

    screen.turn_to("Bandwidth surface", "Each cell")
    lab.page.mouse.click(*screen.place(0.5, 0.5))
    screen.until("abs(p.view.charts[0].x.fraction(p.fit.bandwidth[0]) - 0.5) < 0.03")
    screen.until("abs(p.view.charts[0].y.fraction(p.tuning.penalty.field.value) - 0.5) < 0.03")
    screen.press("Automatic bandwidth")
    screen.until("list(p.changes) == ['penalty', 'threshold']")

    screen.turn_to("Criterion", "two costs")
    screen.drag(screen.grip(1), 60)
    screen.until("p.changes.get('penalty', 1) > 2")
    assert screen.overflow() == []

    screen.turn_to("Check", "putting it back")
    screen.drag(root.locator(".dl-noise .noUi-handle"), -25)
    screen.until("p.changes.get('noise_factor', 1) < 0.8")
    screen.turn_to("Projection", "negative mass")
    root.get_by_label("Projection").select_option("L¹")
    expect(root.locator(".dl-findings")).to_contain_text("The L¹ projection")

    field = root.locator(".dl-bandwidth input").first
    field.fill("-1")
    field.press("Enter")
    expect(root.get_by_role("alert")).to_contain_text("bandwidth must be")

    root.get_by_label("Method").select_option("pointwise")
    expect(root.get_by_role("button", name="Projection")).to_have_count(0)
    screen.turn_to("Bandwidth surface", "pale valley")
    lab.page.mouse.click(*screen.place(0.7, 0.5))
    screen.until("abs(p.view.charts[0].x.fraction(p.view.charts[0].handle) - 0.7) < 0.02")
    screen.press("Reset")
    screen.until("p.fit is fit")


def test_two_columns_in_the_dark(lab):
    lab.page.set_viewport_size({"width": 800, "height": 1200})
    lab.theme("Dark")
    screen = Screen(lab, "fit = dl.deconvolve(data, noise, method='kernel'); p = fit.panel(); p")
    blue = screen.root.evaluate("root => getComputedStyle(root).getPropertyValue('--dl-blue')")
    assert blue == "#56b4e9"
    assert screen.overflow() == []

    screen.drag_box((0.1, 0.1), (0.7, 0.8))
    expect(screen.headline).to_contain_text("lie within")
    screen.press("Reset")
    expect(screen.headline).to_contain_text("lie below")
    screen.drag_box((0.2, 0.2), (0.5, 0.6))  # From within the first, which must be gone.
    screen.until(
        "(box := p._snapshot.state.focus.box) is not None and abs(p.view.charts[0].y.fraction(box[1, 1]) - 0.6) < 0.02"
    )
    expect(screen.headline).to_contain_text("lie within")
    share = float(re.match(r"[\d.]+", screen.headline.inner_text())[0])
    assert share == pytest.approx(100 * lab.evaluate("fit.prob(*box)"), abs=0.5)

    picture = screen.root.locator("image").first
    before = picture.get_attribute("href")
    screen.drag(screen.root.locator(".dl-bandwidth .noUi-handle").last, 30)
    screen.until("p.fit.bandwidth[1] > fit.bandwidth[1]")
    expect(picture).not_to_have_attribute("href", before)

    screen.turn_to("Bandwidth surface", "pair of bandwidths")
    lab.page.mouse.click(*screen.place(0.8, 0.6))
    screen.until("abs(p.view.charts[0].x.fraction(p.fit.bandwidth[0]) - 0.8) < 0.05")
    for tab, words in (("Criterion", "two costs"), ("Projection", "negative mass"), ("Check", "putting it back")):
        screen.turn_to(tab, words)
    screen.root.get_by_label("against").select_option("nothing")
    expect(screen.root.locator(".bqplot")).to_have_count(2)


EXAMPLE = """adults = dl.datasets.nhanes().query("age >= 20")
days = {name: adults[[f"{name}_day1", f"{name}_day2"]] for name in %r}
p = dl.deconvolve(days, "replicates", groups=adults["sex"]).panel(); p"""


def test_every_grip_follows_the_pointer_and_too_much_noise_leaves_a_whole_fit(lab):
    screen = Screen(lab, EXAMPLE % (["kcal"],))
    screen.sweep(0)
    screen.turn_to("Groups", "Each group")
    screen.sweep(0)
    screen.turn_to("Criterion", "two costs")
    screen.sweep(1)
    screen.sweep(0)

    screen.turn_to("Distribution", "Each curve")
    screen.drag(screen.root.locator(".dl-noise .noUi-handle"), 300)
    expect(screen.root.get_by_role("alert")).to_contain_text("The largest factor that fits is 1.")
    screen.until("p._snapshot.complete and p.tuning.noise.field.value == p.changes.get('noise_factor', 1)")
    expect(screen.headline).to_have_text(lab.evaluate("p.fit.headline()"))


def test_the_default_fit_becomes_a_kernel_fit_on_its_scale_and_the_cell_says_so(lab):
    cell = '%%deconv --panel p\ndata = dl.datasets.nhanes()[["kcal_day1", "kcal_day2"]]\nnoise = "replicates"'
    screen = Screen(lab, cell, "%load_ext deconv_lab\nimport deconv_lab as dl")
    legend = screen.root.locator(".dl-legend")
    screen.turn_to("Rows", "Each dot")
    expect(screen.root.locator(".dot")).to_have_count(1001)  # With the grip.
    screen.turn_to("Bandwidth surface", "Each cell")
    expect(legend.locator("b")).to_have_text("Kernel estimate (the cross-check)")
    screen.drag(screen.root.locator(".dl-bandwidth .noUi-handle"), 30)
    expect(screen.root.get_by_label("Method")).to_have_value("kernel")
    screen.turn_to("Distribution", "Each curve")
    screen.root.get_by_label("Count").select_option("above")
    screen.press("Write to cell")
    expect(lab.cell(1).locator(".cm-content")).to_contain_text(re.compile('method = "kernel".*transform = BoxCox'))
    expect(screen.headline).to_contain_text("lie above")
    shown = lab.evaluate("p.fit.headline(intervals=False)")
    lab.run(1)
    assert lab.evaluate("fit.headline(intervals=False)") == shown


@pytest.mark.parametrize("columns", [1, 2])
def test_a_drag_of_the_noise_settles_on_the_functions_fit_whatever_is_done_meanwhile(lab, columns):
    screen = Screen(lab, f"data = data.iloc[:, :{columns}]; p = Panel(dl.deconvolve(data, noise), repr); p")
    grip, before = screen.root.locator(".dl-noise .noUi-handle"), screen.headline.text_content()
    screen.drag(grip, -30, steps=10)
    expect(screen.headline).not_to_have_text(before)
    screen.press("Density")
    screen.drag(grip, -15)
    screen.press("Write to cell")
    expect(screen.root.locator(".dl-message")).to_contain_text("noise_factor")
    screen.until("p._snapshot.complete and p.view.name == 'density' and p.changes['noise_factor'] < 0.8")
    exact = "dl.deconvolve(data, noise, **p.changes)"
    assert lab.evaluate(f"np.array_equal(p.fit.distribution.masses, {exact}.distribution.masses)")
    expect(screen.headline).to_have_text(lab.evaluate(f"{exact}.headline()"))
    screen.drag(grip, 20)
    screen.press("Reset")
    screen.until("p._snapshot.complete and not p.changes and p.tuning.noise.field.value == 1")
    expect(screen.headline).to_have_text(before)


def test_the_joint_views_grips_follow_the_pointer(lab):
    screen = Screen(lab, EXAMPLE % (["kcal", "protein"],))
    screen.sweep(1)
    screen.press("Share")
    screen.until("p.view.name == 'cdf'")
    screen.sweep(2)


def test_long_work_stops_reruns_leak_nothing_and_a_picture_outlasts_the_kernel(lab):
    slow = """
def endless(*_, **__):
    while True:
        noise.characteristic(np.ones(1000))
p = Panel(dl.deconvolve(data["b"], noise, method="kernel"), on_write=repr); p"""
    screen = Screen(lab, slow)
    lab.evaluate("setattr(p.fit, 'refit', endless)")
    screen.root.get_by_label("Kernel").select_option("sinc")
    expect(screen.root.locator(".dl-progress")).to_contain_text("Fitting…")
    screen.press("Stop")
    screen.until("p.changes == {}")
    expect(screen.root.get_by_label("Kernel")).to_have_value("flat-top")

    count = lab.evaluate("len(_instances)")
    for _ in range(2):
        lab.run(1)
        screen.root.locator(".curve").first.wait_for(state="attached")
    assert lab.evaluate("len(_instances)") == count

    lab.evaluate("p.show(threshold=4.5)")
    screen.press("Write to cell")
    expect(screen.root.get_by_role("status")).to_have_text("{'threshold': 4.5}")
    headline = lab.evaluate("p.fit.headline()")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(lab.output(1).locator("img[alt='Distribution']")).to_be_visible()
    expect(lab.output(1).locator("strong")).to_have_text(headline)
    expect(screen.root).to_be_hidden()


def test_the_rate_explorer(lab):
    screen = Screen(lab, "p = dl.theory.explorer(); p")
    screen.drag(screen.root.locator(".dl-dimension .noUi-handle"), 400)
    expect(screen.root.locator(".dl-findings")).to_contain_text("10 of 10")
    lab.evaluate("[setattr(p.controls[name], 'value', 0.5) for name in ('beta', 'first_beta')]")  # The axis must grow.
    screen.until("p.view.charts[0].y.high > 100")
    ticks = screen.root.locator(".bqplot").first.locator(".axis").last.locator(".tick text")
    expect(ticks).to_have_text(["0.0001", "0.01", "1", "100"])
    screen.turn_to("Density zones", "dense zone")
    lab.page.mouse.click(*screen.place(0.2, 0.9))
    expect(screen.root.locator(".dl-findings")).to_contain_text("Tail zone")
    for name, value in (("r", "2"), ("p", "10")):
        screen.type(f".dl-{name}", value)
    screen.until("(p.settings['r'], p.settings['p']) == (2, 10)")
    expect(screen.root.locator(".dl-findings")).to_have_text(
        lab.evaluate("str(dl.theory.density_rate([1] * 10, 2, 10))")
    )
