"""A whole view in widgets: its legend, its charts and the words under them."""

from functools import cache
from html import escape

from deconv_lab.charts.corner import MOST_COLUMNS
from deconv_lab.charts.marks import Area, Keyed, Line, View
from deconv_lab.notebook.canvas import Canvas, Gestures, colour, room_for
from deconv_lab.notebook.kit import Kit, flag

_DASHES = {"solid": "none", "dashed": "5 3", "dotted": "2 3"}


class Board:
    """Shows any view, on canvases that are made when first needed: a hidden bqplot figure logs errors."""

    def __init__(self, kit: Kit, gestures: Gestures) -> None:
        self._canvas = cache(lambda room, *slot: Canvas(kit, room, gestures))
        self.canvases: list[Canvas] = []  # Those on show.
        self._legend, self._charts, self._words = kit.text("legend"), kit.box("charts"), kit.text("words")
        self.widget = kit.box("board", self._legend, self._charts, self._words)

    def draw(self, view: View, current: bool = True) -> None:
        """Unless the view is `current`, the user is ahead of it, and grips and boxes stay where they were put."""
        count = len(view.charts)
        held = self.canvases if len(self.canvases) == count and any(canvas.held for canvas in self.canvases) else []
        maps, self.canvases = any(chart.map for chart in view.charts[1:]), []
        tall = any(chart.tall for chart in view.charts)
        for index, chart in enumerate(view.charts):
            # A figure is slow to notice a new size, so each keeps to one slot of one layout.
            ticks, slot = view.most_ticks(index), (index, count, maps, chart.map is None, not chart.title, tall)
            room = room_for(view.margin_ticks(index))
            self.canvases.append(held[index] if held else self._canvas(room, *slot))
            self.canvases[-1].draw(chart, ticks, current)
        for number in range(1, 5):
            flag(self._charts, f"of-{number}", number == count)
        for number in range(3, MOST_COLUMNS + 1):
            flag(self._charts, f"side-{number}", number == view.triangle)
        flag(self._charts, "triangle", bool(view.triangle))
        flag(self._charts, "maps", maps)
        flag(self._charts, "tall", tall)
        self._charts.children = [canvas.widget for canvas in self.canvases]
        keys = "".join(f"<span>{_key(mark)}{escape(mark.label)}</span>" for mark in view.legend)
        self._legend.value = (f"<b>{escape(view.subject)}</b>" if view.subject else "") + keys
        findings = "".join(f"<li>{escape(finding)}</li>" for finding in view.findings)
        caption = f'<p class="dl-caption">{escape(view.caption)} <em>{escape(view.hint)}</em></p>'
        self._words.value = caption + (f'<ul class="dl-findings">{findings}</ul>' if findings else "")


def _key(mark: Keyed) -> str:
    paint = colour(mark.colour)
    if isinstance(mark, Line):
        style = f"stroke:{paint};stroke-width:{max(mark.width, 1.5)};stroke-dasharray:{_DASHES[mark.dash]}"
        shape = f'<path d="M0 6H22" style="{style}"/>'
    elif isinstance(mark, Area):
        shape = f'<rect width="22" height="12" style="fill:{paint};opacity:{mark.opacity}"/>'
    else:
        edge = colour("black") if mark.colour == "white" else "none"
        shape = f'<circle cx="15" cy="6" r="4.5" style="fill:{paint};stroke:{edge}"/>'
    return f'<svg width="22" height="12" aria-hidden="true">{shape}</svg>'
