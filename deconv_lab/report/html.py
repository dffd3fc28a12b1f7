"""A fit as one HTML file that needs no network and no kernel, and holds no row of the data."""

import base64
import contextlib
import datetime
import hashlib
import io
import os
import re
import secrets
import shutil
import warnings
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG

from deconv_lab.charts import catalogue
from deconv_lab.charts.marks import View
from deconv_lab.charts.palette import COLOURS
from deconv_lab.report import downloads, figures, methods, reader
from deconv_lab.report.privacy import FEWEST, PrivateScene
from deconv_lab.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_ASSETS = files("deconv_lab.report") / "assets"
_SVG: Any = {"svg.fonttype": "none", "svg.image_inline": True}
_MAP_DPI = 72  # Maps are the only pixels in a figure, and most of its size.
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_VERTEX = re.compile(r"(?m)^(L -?\d+(?:\.\d\d?)?)\d* (-?\d+(?:\.\d\d?)?)\d*")  # Cut to a hundredth of a point.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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


def render(fit: Fit, title: str | None = None) -> str:
    """The text of the report."""
    scene, summary = PrivateScene(fit), fit.summary(private=True)
    groups = {label: group.summary(private=True) for label, group in fit.groups.items()}
    views = _views(scene)
    csvs = {"distribution.csv": downloads.margins(scene)}
    if fit.dimension > 1 and not fit.parts:
        csvs["joint_distribution.csv"] = downloads.joint(scene)
    script = _asset("reader.js")
    return _template().render(
        title=_title(fit) if title is None else str(title),
        date=datetime.date.today().isoformat(),
        fit=fit,
        summary=summary,
        tables=_blocks(fit, summary.text),
        groups=groups,
        comparisons=[
            (f"{column}, group {label}", table)
            for label, each in groups.items()
            for column, table in _blocks(fit, each.text).items()
        ],
        concerns=[
            *fit.checks.concerns,
            *(f"Group {label}: {text}" for label, group in fit.groups.items() for text in group.checks.concerns),
        ],
        notes=[note for note in summary.notes if note not in fit.checks.findings],
        figures=[(view, _picture(view)) for view in views if view.name != "check"],
        checks=[(view, _picture(view)) for view in views if view.name == "check"],
        series=reader.series(scene),
        methods=methods,
        downloads={name: _address("text/csv;charset=utf-8", "\ufeff" + text) for name, text in csvs.items()},
        fewest=FEWEST,
        colours={name: light for name, (light, _) in COLOURS.items()},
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
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(_asset("report.html"))


def _title(fit: Fit) -> str:
    names = ", ".join(fit.names) if fit.dimension <= 4 else f"{fit.dimension} columns"
    return f"Distribution of {names}, corrected for noise"


def _views(scene: PrivateScene) -> list[View]:
    """Every view of the first column or pair, and the density of the last pair in a joint fit of more."""
    fit, builders = scene.fit, catalogue.builders(scene.fit)
    focus = catalogue.focus_on(fit)
    views = [build(scene, focus) for build in builders.values()]
    if fit.dimension > 2 and not fit.parts:
        last = catalogue.focus_on(fit, focus, columns=(-2, -1))
        views.insert(list(builders).index("density") + 1, builders["density"](scene, last))
    return views


def _blocks(fit: Fit, text: "pd.DataFrame") -> "dict[str, pd.DataFrame]":
    """The summary's table, cut into one for each column."""
    return {label: text.loc[label] if fit.dimension > 1 else text for label in fit.labels}


def _picture(view: View) -> str:
    """The view as the address of an SVG image, in which nothing can run."""
    file = io.StringIO()
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s)Glyph .* missing from")  # The reader's browser supplies the letters.
        figure = figures.draw(view)
        figure.set_dpi(_MAP_DPI)
        FigureCanvasSVG(figure).print_svg(file, metadata=_NO_METADATA)  # savefig would draw everything twice.
    return _address("image/svg+xml", _NOT_XML.sub("\ufffd", _VERTEX.sub(r"\1 \2", file.getvalue())))


def _address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode(errors='replace')).decode()}"
