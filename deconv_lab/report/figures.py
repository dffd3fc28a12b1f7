"""Charts drawn by matplotlib, on `Figure` objects that pyplot never sees."""

import io
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Spine
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from deconv_lab import charts
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.marks import Area, Chart, Keyed, Line, Map, Points, View
from deconv_lab.charts.palette import COLOURS, RAMPS

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

_LIGHT = {name: light for name, (light, _) in COLOURS.items()}
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # A dollar sign in a column's name is a dollar sign.
_DASHES = {"solid": "-", "dashed": (0, (4, 3)), "dotted": (0, (1, 2))}
_POINTS_PER_PIXEL = 0.85
_LETTERS_PER_INCH, _LABEL_WIDTH = 13, 40  # In a legend, whose longer labels are wrapped.
# For each number of charts: their places, and the figure's height in inches.
_LAYOUTS = {1: ("0", 3.9), 2: ("01", 3.5), 3: ("00011;00022", 4.6), 4: ("01;23", 6.0)}


class Picture(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot has been loaded."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


def plot(fit: "Fit", view: str = "distribution", *, ax: Axes | None = None, **choices: Any) -> Figure:
    """A static figure of one view of a fit. `choices` are those of `charts.view`.

    A view of one chart can be drawn on `ax`, an existing matplotlib Axes.
    """
    described = charts.view(fit, view, **choices)
    if ax is None:
        return draw(described)
    if len(described.charts) > 1:
        raise ValueError(f"ax holds one chart, but this {view!r} view has {len(described.charts)}: leave ax out.")
    _draw_chart(ax, described.charts[0], (7, 6))
    _add_legend(ax, described)
    return ax.figure.figure


def draw(view: View, width: float = 8.0) -> Picture:
    """The view's charts and legend, on a new figure `width` inches wide."""
    mosaic, height = _triangle(view.triangle, width) if view.triangle else _LAYOUTS[len(view.charts)]
    height *= 1.8 if any(chart.tall for chart in view.charts) else 1
    figure = Picture(figsize=(width, height), layout="constrained", facecolor="white")
    places = figure.subplot_mosaic(mosaic)
    for index, chart in enumerate(view.charts):
        _draw_chart(places[str(index)], chart, view.most_ticks(index))
    longest = max((min(len(mark.label), _LABEL_WIDTH) for mark in view.legend), default=0)
    columns = int(_LETTERS_PER_INCH * width / (longest + 8))  # A key and its gaps are as wide as eight letters.
    _add_legend(figure, view, loc="outside upper left", ncols=min(max(columns, 1), 5))
    return figure


def _triangle(rows: int, width: float) -> tuple[Any, float]:
    return [[str(i * (i + 1) // 2 + j) if j <= i else "." for j in range(rows)] for i in range(rows)], width


def _draw_chart(ax: Axes, chart: Chart, most_ticks: tuple[int, int]) -> None:
    ax.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear", facecolor="white")
    for order, mark in enumerate(chart.marks, start=1):
        if isinstance(mark, Map):
            _draw_map(ax, mark)
        elif isinstance(mark, Area):
            ax.fill_between(mark.x, mark.low, mark.high, zorder=order, **_style(mark))
        elif isinstance(mark, Line | Points):
            ax.plot(mark.x, mark.y, zorder=order, **_style(mark))
        else:
            ax.plot([mark.x], [mark.y], zorder=order, **_style(mark))
            if mark.text:
                left, rise = chart.text_offset(mark)
                ax.annotate(
                    mark.text,
                    (mark.x, mark.y),
                    (-6 if left else 6, 0.75 * rise - 3),
                    textcoords="offset points",
                    ha="right" if left else "left",
                    color=_LIGHT[mark.colour],
                    weight="bold",
                    size=9,
                    zorder=order,
                    **_TEXT,
                )
    _label(ax.xaxis, chart.x, most_ticks[0])
    _label(ax.yaxis, chart.y, most_ticks[1])
    ax.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high), axisbelow=True)
    ax.set_title(chart.title, loc="left", size=9.5, weight="bold", color=_LIGHT["ink"], **_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#b8bec6")
    if chart.map is None:
        ax.grid(color="#eceef1", linewidth=0.8)


def _draw_map(ax: Axes, mark: Map) -> None:
    interpolation = "bilinear" if mark.smooth else "nearest"
    image = AxesImage(ax, extent=(0, 1, 0, 1), origin="upper", interpolation=interpolation)
    image.set(data=mark.pixels(), transform=ax.transAxes)  # Not imshow, which would take the extent for the limits.
    ax.add_image(image)
    ramp = RAMPS[mark.ramp] / 255
    on_white = ListedColormap(ramp[:, :3] * ramp[:, 3:] + 1 - ramp[:, 3:])
    bar = ax.figure.colorbar(ScalarMappable(cmap=on_white), ax=ax, pad=0.02, aspect=28)
    bar.ax.spines["outline"].set_visible(False)
    _label(bar.ax.yaxis, mark.scale, 5, as_fractions=True)


def _label(spine: Spine, axis: Axis, most: int, as_fractions: bool = False) -> None:
    ticks = axis.ticks(most)
    places = np.clip(axis.fraction(list(ticks)), 0, 1) if as_fractions else list(ticks)
    spine.set_minor_locator(NullLocator())
    spine.set_ticks(places, list(ticks.values()), **_TEXT)
    spine.set_tick_params(length=0, pad=4, labelsize=8.5, labelcolor="#545b64")
    spine.set_label_text(textwrap.fill(axis.label, 6 * most + 12), size=9, color=_LIGHT["ink"], **_TEXT)


def _style(mark: Keyed) -> dict[str, Any]:
    colour = _LIGHT[mark.colour]
    if isinstance(mark, Area):
        return {"facecolor": colour, "alpha": mark.opacity, "linewidth": 0}
    if isinstance(mark, Line):
        return {"color": colour, "linestyle": _DASHES[mark.dash], "linewidth": mark.width * _POINTS_PER_PIXEL}
    edge = "none" if isinstance(mark, Points) else "black" if mark.colour == "white" else "white"
    return {"color": colour, "linestyle": "", "marker": "o", "markersize": 7 * mark.size**0.5, "markeredgecolor": edge}


def _add_legend(owner: Figure | Axes, view: View, **place: Any) -> None:
    if not (view.legend or view.subject):
        return
    keys: list[Artist] = [
        Patch(**_style(m)) if isinstance(m, Area) else Line2D([], [], **_style(m)) for m in view.legend
    ]
    # The labels go in afterwards: as arguments, those that start with an underscore would be dropped.
    legend = owner.legend(keys, ["key"] * len(keys), frameon=False, fontsize=9, alignment="left", **place)
    if view.subject:
        legend.set_title(view.subject)
        legend.get_title().set(size=9.5, weight="bold", color=_LIGHT["ink"], **_TEXT)
    for text, mark in zip(legend.get_texts(), view.legend):
        text.set(text=textwrap.fill(mark.label, _LABEL_WIDTH), color=_LIGHT["ink"], **_TEXT)
