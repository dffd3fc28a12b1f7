"""The panel of a `%%deconv` cell, which writes its settings back."""

import textwrap
import uuid
import weakref
from html import escape
from typing import TYPE_CHECKING

from IPython.display import update_display

from deconv_lab.notebook.panel import Panel
from deconv_lab.notebook.rewrite import rewrite
from deconv_lab.notebook.state import PanelState

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

REWRITE = "application/vnd.deconv-lab.rewrite+json"
_OPEN: "weakref.WeakValueDictionary[str, CellPanel]" = weakref.WeakValueDictionary()


class CellPanel(Panel):
    """The extension changes the cell's text and its still picture together, and then says what it did.

    Without it, neither changes, and the panel shows the text to paste.
    """

    def __init__(self, fit: "Fit", source: str) -> None:
        super().__init__(fit, on_write=lambda changes: None)
        self._sources = [source]  # As it ran, and then as it was written back.
        _OPEN[self._name] = self

    @property
    def source(self) -> str:
        """The text of a cell that gives what is on screen."""
        first, _, body = textwrap.dedent(self._sources[0]).lstrip().partition("\n")
        return f"{first}\n{rewrite(body, self.changes)}".rstrip()

    def _keep(self, state: PanelState) -> None:
        source = self.source
        request = {"panel": self._name, "source": source, "replaces": [*self._sources], "still": self._still_bundle()}
        self._sources.append(source)
        self._status.say(escape(f"To reproduce what is on screen, the cell should read:\n{source}"))
        update_display({REWRITE: request}, display_id=uuid.uuid4().hex, raw=True)  # Only the extension heeds this.


def confirm(panel: str, below: bool) -> None:
    """The extension has written a panel's settings: into its cell, or `below` it."""
    where = "a cell below, since this one has changed since it ran" if below else "the cell"
    if panel in _OPEN and _OPEN[panel]._root is not None:
        _OPEN[panel]._status.say(f"The settings are written into {where}. Running it gives what is on screen.")
