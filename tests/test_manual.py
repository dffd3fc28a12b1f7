"""The manual's code runs as written and prints what its pages show, and its links lead somewhere."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import deconv_lab
from benchmarks import job_pages

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*")


def assert_alike(printed, shown):
    """Figures may differ in their last digits from one machine to the next."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    found, expected = ([float(each.replace(",", "")) for each in NUMBER.findall(text)] for text in (printed, shown))
    assert found == pytest.approx(expected, rel=0.1, abs=0.02)


def test_the_first_steps_run_as_written(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "first-steps.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert_alike(capsys.readouterr().out, job_pages.OUTPUT.search(page)[0])


@pytest.mark.parametrize("page", job_pages.PAGES, ids=lambda path: path.stem)
def test_each_job_gives_its_result(page):
    assert_alike(job_pages.run(page)[0], job_pages.OUTPUT.search(page.read_text(encoding="utf-8"))[0])


def test_the_examples_in_docstrings_run():
    names = [module.name for module in pkgutil.walk_packages(deconv_lab.__path__, "deconv_lab.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


def test_what_is_public_has_its_parameters_and_an_example():
    public = [getattr(home, name) for home in (deconv_lab, deconv_lab.theory) for name in home.__all__]
    lacking = []
    for each in filter(callable, public):
        made_for_the_user = each.__name__ in ("Fit", "CdfRate", "DensityRate")
        wanted = ["Examples"] + ["Parameters"] * (bool(inspect.signature(each).parameters) and not made_for_the_user)
        lacking += [(each.__name__, part) for part in wanted if f"{part}\n" not in each.__doc__]
    assert lacking == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
