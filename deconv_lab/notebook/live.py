"""What the panel and the rate explorer share: a widget's life in a notebook, and the picture that outlasts it."""

import base64
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from deconv_lab.charts.marks import View
from deconv_lab.notebook.kit import Kit, flag, reveal
from deconv_lab.notebook.runner import Runner

_WIDGET = "application/vnd.jupyter.widget-view+json"
_SHOWN: dict["Live", dict[str, str]] = {}  # For each open display: the cells that show it, and in which of their runs.


class Status:
    """A line for messages and errors, and the progress of long work with a button that stops it."""

    def __init__(self, kit: Kit, stop: Callable[[], None]) -> None:
        self.message, self.progress = kit.text("message hidden"), kit.text("progress hidden")
        self.stop = kit.button("stop hidden", stop, "Stop", "Give up this computation")

    def say(self, html: str, error: bool = False) -> None:
        self.message.value = f'<span role="{"alert" if error else "status"}">{html}</span>' if html else ""
        flag(self.message, "error", error)
        reveal(self.message, bool(html))

    def fail(self, error: Exception, outcome: str = "") -> None:
        expected = isinstance(error, ValueError | TypeError | OSError)
        reason = str(error) if expected else f"{type(error).__name__}: {error}"
        self.say(escape(f"{reason} {outcome}".strip()), error=True)

    def work(self, text: str) -> None:
        self.progress.value = escape(text)
        reveal(self.progress, bool(text))
        reveal(self.stop, bool(text))


class Live(ABC):
    """A display with two outputs: live widgets, and a still picture that a style rule in those widgets hides.

    When the kernel is gone so is the rule, and the picture shows. No widget exists until it is displayed.
    """

    def __init__(self) -> None:
        self._root: widgets.Box | None = None
        self._name = secrets.token_hex(6)
        self._handle: DisplayHandle | None = None

    @abstractmethod
    def _prepare(self) -> None:
        """Work out the first picture. If that fails, no widget has been made."""

    @abstractmethod
    def _build(self) -> list[widgets.Widget]:
        """The parts, from top to bottom, made with `_kit`."""

    @abstractmethod
    def _open(self) -> None:
        """Draw the first picture."""

    @abstractmethod
    def _still(self) -> tuple[View, str, str]:
        """The view to keep as a picture, the HTML to go under it, and the same in plain text."""

    def _finish(self) -> None:  # noqa: B027
        """Add what the first picture did not wait for."""

    def _stop(self) -> None:
        self._runner.stop()
        self._status.work("")

    @property
    def widget(self) -> widgets.Box:
        """The live part alone, to place in a layout of your own."""
        root = self._started()
        self._finish()
        return root

    def _started(self) -> widgets.Box:
        if self._root is None:
            self._prepare()
            self._kit = Kit()
            self._status = Status(self._kit, self._stop)
            self._runner = Runner(self._status.work)
            live, still = f".dl-live-{self._name}", f".deconv-still-{self._name}"
            gone = ".jupyter-widgets-disconnected"  # The class that a widget gets when its kernel restarts.
            css = f"body:has({live}:not({gone})) :is({still}, .jp-OutputArea-child:has({still})), {live}{gone}"
            self._root = self._kit.root(f"live-{self._name}", *self._build(), css=css + "{display:none !important}")
            self._open()
        return self._root

    def close(self) -> None:
        """Stop any work and close every widget. Displaying the object again makes new ones."""
        _SHOWN.pop(self, None)
        if self._root is not None:
            self._runner.stop()
            self._root.close()  # First, so that the page drops the figures before their parts.
            self._kit.close()
            self._root = None

    def _ipython_display_(self) -> None:
        shell = get_ipython()
        if type(shell).__name__ == "TerminalInteractiveShell":
            print(self._still()[2])
            return
        self._take_cell(shell)
        display({_WIDGET: self._started().get_view_spec(), "text/plain": "(The live panel needs a kernel.)"}, raw=True)
        self._finish()
        self._handle = display(self._still_bundle(), raw=True, display_id=self._name)

    def _retake(self) -> None:
        """Bring the still picture up to date, wherever it was displayed."""
        if self._handle is not None:
            self._handle.update(self._still_bundle(), raw=True)

    def _still_bundle(self) -> dict[str, str]:
        from deconv_lab.report.figures import draw

        view, html, text = self._still()
        png = base64.b64encode(draw(view)._repr_png_()).decode()
        picture = f'<img src="data:image/png;base64,{png}" alt="{escape(view.title)}" style="max-width:100%">'
        words = "".join(f"<p>{escape(sentence)}</p>" for sentence in (view.caption, *view.findings))
        still = f"deconv-still-{self._name}"
        # The output before this one is the widget's. With no kernel, all that it holds is an error.
        css = f".jp-OutputArea-child:has(+ * .{still}):not(:has(.dl-root)){{display:none}}"
        page = f'<div class="{still} tex2jax_ignore mathjax_ignore"><style>{css}</style>{picture}{words}{html}</div>'
        return {"text/html": page, "image/png": png, "text/plain": text}

    def _take_cell(self, shell: Any) -> None:
        """Close what earlier runs of the running cell displayed, unless another cell shows it too."""
        request = getattr(shell, "parent_header", None) or {}
        cell, run = request.get("metadata", {}).get("cellId"), request.get("header", {}).get("msg_id", "")
        if cell is None:
            return
        _SHOWN.setdefault(self, {})[cell] = run
        for other, cells in list(_SHOWN.items()):
            if cells.get(cell, run) != run:
                del cells[cell]
                if not cells:
                    other.close()
