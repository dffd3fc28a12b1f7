"""The magic's panel where the extension, or the kernel, is absent."""

import json

import nbformat
import pytest
from nbconvert import HTMLExporter
from nbconvert.preprocessors import ExecutePreprocessor
from playwright.sync_api import expect

from tests.browser.harness import IDLE, TIMEOUT, notebook_of

CELLS = [
    "%load_ext deconv_lab",
    '%%deconv\ndata = dl.datasets.nhanes()["systolic_1"]\nnoise = Normal(sd=4)\nmethod = "kernel"',
]


@pytest.fixture
def visit(server, browser):
    """Opens CELLS at a route of the server, with our extension disabled and every other host out of reach."""
    config = server.config / "labconfig" / "page_config.json"
    config.parent.mkdir(exist_ok=True)
    config.write_text(json.dumps({"disabledExtensions": {"deconv_lab": True}, "exposeAppInBrowser": True}))
    page = browser.new_page(viewport={"width": 1100, "height": 1100})
    page.set_default_timeout(TIMEOUT * 1000)
    page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())

    def visit(route):
        name = f"{route.split('/')[0]}.ipynb"
        nbformat.write(notebook_of(CELLS), server.root / name)
        page.goto(f"{server.url}{route}/{name}?token={server.token}")
        return page

    yield visit
    page.close()
    config.unlink()


def refit_and_write(page):
    """The panel draws, answers a control, and shows the cell that would reproduce it."""
    expect(page.locator(".dl-root svg.svg-figure, .dl-root .bqplot").first).to_be_visible()
    expect(page.locator("[class^=deconv-still]")).to_be_hidden()
    page.locator(".dl-root select", has_text="sinc").select_option(label="sinc")
    page.get_by_role("button", name="Write to cell").click()
    expect(page.locator(".dl-message")).to_contain_text('kernel = "sinc"')


def test_notebook_7(visit):
    page = visit("notebooks")
    # The toolbar's indicator says "idle" even before the notebook has loaded, when there is no cell to run.
    page.wait_for_function(f"window.jupyterapp && {IDLE}")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()
    refit_and_write(page)


def test_voila(visit):
    refit_and_write(visit("voila/render"))


def test_nbconvert_shows_the_picture_and_the_summary(browser, tmp_path):
    notebook = notebook_of(CELLS)
    ExecutePreprocessor(store_widget_state=False).preprocess(notebook, {"metadata": {"path": tmp_path}})
    path = tmp_path / "notebook.html"
    path.write_text(HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    with browser.new_page(offline=True) as page:
        page.route("http*://**", lambda route: route.abort())
        page.goto(path.as_uri())
        expect(page.locator(".jp-OutputArea img")).to_be_visible()
        expect(page.get_by_text("25th percentile")).to_be_visible()
