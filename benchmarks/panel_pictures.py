"""Retake the screenshots in docs/images, in real JupyterLab on the NHANES table.

python -m benchmarks.panel_pictures
"""

import tempfile
from pathlib import Path

import deconv_lab as dl
from tests.browser import harness

FOLDER = Path(__file__).parents[1] / "docs" / "images"
SETUP = """
%load_ext deconv_lab
import deconv_lab as dl
adults = dl.datasets.nhanes().query("age >= 20")
"""
ONE = """%%deconv intake --panel p
data = {"Usual energy intake": adults[["kcal_day1", "kcal_day2"]]}
noise = "replicates"
threshold = 1500
units = "kcal\""""
TWO = """%%deconv both --panel p
data = {"Energy": adults[["kcal_day1", "kcal_day2"]], "Protein": adults[["protein_day1", "protein_day2"]]}
noise = "replicates"
units = ["kcal", "g"]"""


def save(lab, part, name):
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(2000)
    part.screenshot(path=FOLDER / f"{name}.png")


def report(browser):
    days = dl.datasets.nhanes().query("age >= 20")[["kcal_day1", "kcal_day2"]]
    fit = dl.deconvolve(days, "replicates", threshold=1500, units="kcal")
    with tempfile.TemporaryDirectory() as folder:
        path = fit.to_html(Path(folder) / "report.html", title="Usual energy intake of adults in NHANES 2017–2018")
        page = browser.new_page(viewport={"width": 900, "height": 1390}, device_scale_factor=1.25)
        page.goto(Path(path).as_uri())
        page.screenshot(path=FOLDER / "report.png")


def main():
    with (
        harness.serve() as server,
        harness.chromium() as browser,
        harness.Lab(server, browser, width=940, height=1300, scale=1.5) as lab,
    ):
        lab.open([SETUP, ONE, TWO, "dl.theory.explorer()"])
        lab.run(0)
        lab.run(1)
        lab.output(1).locator(".curve").first.wait_for(state="attached")
        lab.select(0)
        save(lab, lab.cell(1), "panel")
        lab.evaluate("p.show('surface')")
        save(lab, lab.output(1).locator(".dl-root"), "panel_surface")
        lab.run(3)
        save(lab, lab.output(3).locator(".dl-root"), "explorer")
        lab.theme("Dark")
        lab.run(2)
        lab.evaluate("p.show(box=[[1500, 50], [2500, 100]])")
        save(lab, lab.output(2).locator(".dl-root"), "panel_pair")
        report(browser)


if __name__ == "__main__":
    main()
