"""The report from file://, with every request blocked."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import deconv_lab as dl
from tests.browser.bidi import firefox
from tests.browser.harness import watch_errors

# What is wrong with the layout: small text, and anything that is squeezed or that runs off the page.
FLAWS = """(() => {
  const width = document.documentElement.clientWidth, flaws = [];
  const each = (selector, test) => [...document.querySelectorAll(selector)].forEach((node) => {
    const box = node.getBoundingClientRect();
    if (box.height && test(box, node)) flaws.push(`${selector}: ${node.textContent.trim().slice(0, 40)}`);
  });
  if (document.documentElement.scrollWidth > width) flaws.push("The page scrolls sideways.");
  each("svg text", (box, node) => parseFloat(getComputedStyle(node).fontSize) * node.getScreenCTM().a < 11);
  each("svg text, .legend span, select, td", (box) => box.left < 0 || box.right > width);
  each("dd", (box) => box.width < 200);
  each(".plot", (box, node) => node.clientWidth < 150 || node.clientHeight < 140);
  return flaws;
})()"""


@pytest.fixture(scope="module")
def grouped():
    """Two columns, and five groups with long labels."""
    labels = [f"Other Race - Including Multi-Racial ({k})" for k in range(5)]
    values = np.random.default_rng(0).normal(2000, 600, (1000, 2))
    data = pd.DataFrame(values, columns=["energy", "sodium"])
    return dl.deconvolve(data, dl.Laplace(sd=200), groups=labels * 200, method="kernel")


@pytest.fixture
def read(browser, tmp_path):
    """Opens a fit's report. A request, or a console error, fails the test."""
    path, requests = tmp_path / "report.html", []
    with browser.new_page(offline=True) as page:
        errors = watch_errors(page)
        page.route(lambda url: url != path.as_uri(), lambda route: (requests.append(route.request.url), route.abort()))

        def read(fit, title=None):
            fit.to_html(path, title)
            page.goto(path.as_uri())
            return page

        yield read
    assert (errors, requests) == ([], [])


def shares(page):
    """The percentages in the reader's sentence."""
    return [float(share) / 100 for share in re.findall(r"([\d.]+)%", page.locator("#reading").inner_text())]


def test_reader_slider_download_and_print(read):
    fit = dl.deconvolve(dl.datasets.nhanes()[["kcal_day1", "kcal_day2"]], "replicates", threshold=1500, method="kernel")
    page = read(fit)
    assert shares(page) == pytest.approx([*fit.prob_interval(None, 1500), fit.observed.cdf(1500)], abs=6e-4)

    page.get_by_label("Threshold").fill("2345")
    assert shares(page)[0] == pytest.approx(fit.cdf(2345), abs=1e-3)
    page.get_by_label("Bandwidth").first.press("End")
    wide = fit.refit(bandwidth=fit.bandwidth * 2**1.5)
    assert shares(page)[-1] == pytest.approx(wide.cdf(2345), abs=1e-3)
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#setting")).to_contain_text("as reported")

    page.locator("#chart").click()
    threshold = float(page.get_by_label("Threshold").input_value())
    assert threshold != 2345
    assert shares(page)[0] == pytest.approx(fit.cdf(threshold), abs=1e-3)
    page.get_by_label("Threshold").fill("1e9")
    expect(page.locator("#reading")).to_contain_text("Give a threshold from")

    with page.expect_download() as download:
        page.get_by_role("link", name="distribution.csv").click()
    grid = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    np.testing.assert_allclose(grid["cdf"], fit.cdf(grid["value"]), atol=1e-5)

    page.emulate_media(media="print")
    expect(page.locator("#reader")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")


def test_the_reader_gives_the_upper_side_and_a_point_mass(read):
    rng = np.random.default_rng(0)
    effects = np.where(rng.random(3000) < 0.7, 0, rng.normal(3, 1, 3000)) + rng.normal(0, 0.5, 3000)
    fit = dl.deconvolve(effects, dl.Normal(sd=0.5), side="above", threshold=0)
    page = read(fit)
    expect(page.locator("#reading")).to_contain_text("lie above 0")
    expected = [*fit.prob_interval(0, None), fit.observed.sf(0), fit.point_mass]
    assert shares(page)[:5] == pytest.approx(expected, abs=6e-4)
    page.get_by_label("Threshold").fill("-0.001")
    assert shares(page)[0] == pytest.approx(fit.sf(-0.001), abs=1e-3)


def test_the_page_fits_a_phone_and_the_menu_keeps_the_threshold(read, grouped):
    page = read(grouped)
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate(FLAWS) == []
    page.get_by_label("Threshold").fill("1777")
    page.locator("#series").select_option(index=2)
    assert shares(page)[0] == pytest.approx(next(iter(grouped.groups.values())).marginal(0).cdf(1777), abs=1e-3)
    page.locator("#series").select_option(index=1)  # Another column has its own.
    assert float(page.get_by_label("Threshold").input_value()) == grouped.threshold[1]


def test_in_firefox(grouped, tmp_path):
    path = grouped.to_html(tmp_path / "report.html")
    with firefox(tmp_path / "profile") as tab:
        for width in (1200, 390):
            tab.open(path.as_uri(), width)
            assert tab.evaluate(FLAWS) == []
            tab.drag("#chart", -60)
            threshold = tab.evaluate("document.getElementById('threshold').valueAsNumber")
            share = tab.evaluate("parseFloat(document.getElementById('reading').textContent)") / 100
            assert grouped.threshold[0] != threshold < 1950
            assert share == pytest.approx(grouped.marginal(0).cdf(threshold), abs=1e-3)
        assert tab.errors == []


def test_names_stay_text(read):
    names = ["</script><b id=x>$\\frac{$", "=1+1 \x01 {{ 7*7 }} 能量"]
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 2)), columns=names)
    title = "</title><i id=x>"
    fit = dl.deconvolve(data, dl.Laplace(sd=0.3), groups=rng.choice(["<u id=x>", "&amp;"], 600), units="<!--")
    page = read(fit, title)
    assert page.title() == page.locator("h1").inner_text() == title
    expect(page.locator("#x")).to_have_count(0)
    expect(page.locator("#label")).to_have_text(fit.labels[0])
    page.locator("#series").select_option(index=2)
    assert shares(page)[0] == pytest.approx(fit.groups["&amp;"].marginal(0).cdf(fit.threshold[0]), abs=6e-4)
