"""A report's downloads: the estimate on round grids, as CSV. The density is the one that the charts show."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from deconv_lab._types import Array
from deconv_lab.report.privacy import PrivateScene
from deconv_lab.results.headline import LEVEL

_ROWS = 4000  # At the most, roughly, in each file.
_POINTS = 200  # At the most, on one axis.

Rows = Iterator[Sequence[str]]


def margins(scene: PrivateScene) -> str:
    """Each column's own distribution, one under another."""
    fit = scene.fit
    most = min(max(_ROWS // (fit.dimension * (1 + len(fit.groups))), 10), _POINTS)

    massed = any(each.point_mass(j) for each in (scene, *scene.groups().values()) for j in range(fit.dimension))

    def rows(each: PrivateScene) -> Rows:
        for j, label in enumerate(fit.labels):
            part, x = each.part(j), each.grid(j, most)
            band = part.band(LEVEL)
            raw = np.where(x == part.threshold[0], part.observed.cdf(part.threshold), np.interp(x, *each.observed(j)))
            shares = [part.cdf(x), band.lower(x), band.upper(x), raw]
            if massed:
                place, share = each.point_mass(j) or (np.nan, 0)
                shares.append(share * (x == place))
            yield from ([_text(label), *row] for row in _numbers([x], shares, each.for_density.part(j).pdf(x)))

    shares = ["cdf", "band_low", "band_high", "raw_data_cdf", *["point_mass"] * massed]
    return _csv(scene, ["column", "value", *shares, "pdf"], rows)


def joint(scene: PrivateScene) -> str:
    """The joint distribution, with a row for each node."""
    fit = scene.fit
    most = max(math.floor((_ROWS / (1 + len(fit.groups))) ** (1 / fit.dimension)) - 2, 1)  # Ends are extra.

    def rows(each: PrivateScene) -> Rows:
        axes, table = [each.grid(j, most) for j in range(fit.dimension)], each.fit.distribution
        density = each.for_density.fit.distribution.pdf_grid(axes)
        return _numbers(np.meshgrid(*axes, indexing="ij"), [table.cdf_grid(axes)], density)

    names = [f"{label} (value)" if label in ("cdf", "pdf", "group") else label for label in fit.labels]
    return _csv(scene, [*map(_text, names), "cdf", "pdf"], rows)


def _csv(scene: PrivateScene, heading: Sequence[str], rows: Callable[[PrivateScene], Rows]) -> str:
    """With groups, a first column names them; it is empty for the fit of all rows."""
    file, groups = io.StringIO(), scene.groups()
    writer = csv.writer(file)
    writer.writerow(["group", *heading] if groups else heading)
    for label, each in [("", scene), *groups.items()]:
        writer.writerows([_text(label), *row] if groups else row for row in rows(each))
    return file.getvalue()


def _numbers(places: Iterable[Array], shares: Iterable[Array], density: Array) -> Rows:
    columns = [[f"{value:.15g}" for value in place.flat] for place in places]
    columns += [[f"{share:.5f}" for share in np.clip(column, 0, 1).flat] for column in shares]
    return zip(*columns, [f"{value:.4g}" for value in density.flat])


def _text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula, whichever separator it splits on."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+@-])", r"\1'", name)
