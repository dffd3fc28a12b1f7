"""A fit as one HTML file that needs no network and no kernel, and holds no row of the data."""

import base64
import contextlib
import datetime
import hashlib
import os
import secrets
import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from deconv_lab.charts import catalogue
from deconv_lab.charts.corner import MOST_COLUMNS
from deconv_lab.charts.distribution import headline
from deconv_lab.charts.marks import View
from deconv_lab.charts.palette import COLOURS
from deconv_lab.charts.regression import slopes
from deconv_lab.data.progress import elapsed, progress
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.report import downloads, methods, reader, svg
from deconv_lab.report.privacy import PrivateScene
from deconv_lab.results.disclosure import FEWEST
from deconv_lab.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_ASSETS = files("deconv_lab.report") / "assets"


def write(fit: Fit, path: str | os.PathLike[str], title: str | None = None) -> Path:
    """Write the report and return its path. If anything fails, a file that was there stays whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to write the report in.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"{os.fspath(path)!r} is not a file: give the report a name such as report.html.")
    page = render(fit, title).encode(errors="replace")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)  # A private report stays private.
            file.write(page)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return target


@elapsed("Writing the report")
def render(fit: Fit, title: str | None = None) -> str:
    """The text of the report."""
    scene, summary = PrivateScene(fit), fit.summary(private=True)
    counted = progress(fit.groups.items(), "Drawing intervals", "group")
    groups = {label: group.summary(private=True) for label, group in counted}
    views, tables = _views(scene), _blocks(fit, summary.stacked)
    csvs = {"distribution.csv": downloads.margins(scene)}
    if 1 < fit.dimension <= JOINT_COLUMNS and not fit.parts:
        csvs["joint_distribution.csv"] = downloads.joint(scene)
    script = _asset("reader.js")
    return _template().render(
        title=_title(fit) if title is None else str(title),
        date=datetime.date.today().isoformat(),
        fit=fit,
        summary=summary,
        in_box=_box_findings(scene),
        slopes=slopes(fit),
        tables=tables,
        gaps=any(each.table.isna().any(axis=None) for each in (summary, *groups.values())),
        groups=groups,
        comparisons=[
            # If only one group's table lacked the mean, that would tell in which group a lone reading is.
            (
                f"{column}, group {label} ({each.facts['Rows']} rows)",
                table.drop(_withheld(tables[column]), errors="ignore"),
            )
            for label, each in groups.items()
            for column, table in _blocks(fit, each.stacked).items()
        ],
        concerns=[
            *fit.checks.concerns,
            *(f"Group {label}: {text}" for label, group in fit.groups.items() for text in group.checks.concerns),
        ],
        notes=sorted(summary.notes, key=lambda note: note not in fit.checks.findings),
        figures=[view for view in views if view.name != "check"],
        left_out=catalogue.left_out(fit),
        checks=[view for view in views if view.name == "check"],
        series=reader.series(scene),
        methods=methods,
        downloads={name: _address("text/csv;charset=utf-8", "\ufeff" + text) for name, text in csvs.items()},
        fewest=FEWEST,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(svg=svg, colours={name: light for name, (light, _) in COLOURS.items()})
    return environment.get_template("report.html")


def _title(fit: Fit) -> str:
    names = ", ".join(fit.names) if fit.dimension <= 4 else f"{fit.dimension} columns"
    group = "" if fit.group is None else f" in the group {fit.group}"
    if fit.regression:
        return f"Regression of {fit.regression.response.name} on {names}{group}, corrected for noise"
    return f"Distribution of {names}{group}, corrected for noise"


def _box_findings(scene: PrivateScene) -> dict[str | None, str]:
    """If the fit has a box, its share: of all rows, under None, and of each group, under its label as text."""
    focus = catalogue.focus_on(scene.fit)
    if focus.box is None:
        return {}
    return {None: headline(scene, focus), **{label: headline(each, focus) for label, each in scene.groups().items()}}


def _views(scene: PrivateScene) -> list[View]:
    """Every view of the first column or pair, and further corner plots for the columns that the first leaves out."""
    fit, builders = scene.fit, catalogue.builders(scene.fit)
    focus = catalogue.focus_on(fit)
    views = [build(scene, focus) for build in builders.values()]
    for start in reversed(range(MOST_COLUMNS, fit.dimension, MOST_COLUMNS)) if "pairs" in builders else ():
        further = catalogue.focus_on(fit, focus, columns=min(start, fit.dimension - MOST_COLUMNS))
        views.insert(list(builders).index("pairs") + 1, builders["pairs"](scene, further))
    return [scene.shareable(view) for view in views]


def _blocks(fit: Fit, text: "pd.DataFrame") -> "dict[str, pd.DataFrame]":
    """The summary's table, cut into one for each column."""
    return {label: text.loc[label] if fit.dimension > 1 else text for label in fit.labels}


def _withheld(table: "pd.DataFrame") -> list[str]:
    return [name for name in ("mean", "sd") if name not in table.index]


def _address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode(errors='replace')).decode()}"
