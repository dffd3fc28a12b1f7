"""The `%%deconv` cell magic."""

import inspect
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from deconv_lab.api import deconvolve
from deconv_lab.charts.catalogue import with_box
from deconv_lab.notebook import completion
from deconv_lab.notebook.overwriting import require_free
from deconv_lab.notebook.parsing import Line, parse_line, run_body
from deconv_lab.notebook.vocabulary import BUILDERS, USAGE, keywords
from deconv_lab.results.fit import Fit

if TYPE_CHECKING:
    from deconv_lab.notebook.panel import Panel

_HELP = f"""\
Estimate the distribution of X from noisy readings Y = X + ε, and explore it in a live panel.

Usage::

    {USAGE}

For example::

    %%deconv intake
    data = survey[["kcal_day1", "kcal_day2"]]
    noise = "replicates"
    threshold = 1500

The first line
--------------
NAME                 The variable that gets the result; by default `fit`.
--report FILE.html   Also write a self-contained report.
--quiet              Show no panel.
--panel NAME         Keep the panel in a variable: NAME.fit is the fit that it shows now.

The body
--------
It is plain Python, run with the notebook's variables and the classes below in scope. The names that it assigns are
the arguments of `deconv_lab.deconvolve`; start a name of your own with an underscore. Tab completes arguments,
choices, noise laws and columns. With two or more columns, box = {{"a": [1, 2], "b": [0, 5]}} marks a region whose share
the panel, the plots and the report give.
"""


@dataclass(frozen=True)
class Result:
    """What one run of a cell made."""

    name: str
    fit: Fit
    panel: "Panel | None"

    @property
    def shown(self) -> Fit:
        """The fit that is on screen, once any change that is under way has been fitted."""
        if self.panel is None:
            return self.fit
        self.panel.show()
        return self.panel.fit


@magics_class
class DeconvMagic(Magics):
    """Holds the magic, and the latest result of each cell."""

    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.results: dict[str, Result] = {}
        self._source, self._cell = "", None

    def before_cell(self, info: ExecutionInfo) -> None:
        """Note which cell is about to run. Its earlier result goes, and so do those of cells that were deleted."""
        self._source, self._cell = info.raw_cell or "", info.cell_id
        request = self.shell.get_parent() if hasattr(self.shell, "get_parent") else {}
        for cell in [self._cell or self._source, *request.get("metadata", {}).get("deletedCells", [])]:
            if (earlier := self.results.pop(cell, None)) and earlier.panel:
                earlier.panel.close()

    @cell_magic
    def deconv(self, line: str, cell: str) -> None:
        asked = parse_line(line)
        require_free(asked, self.shell.user_ns)
        arguments = run_body(cell, self.shell.user_ns)
        box = arguments.pop("box", None)
        try:
            self._present(with_box(deconvolve(**arguments), box), asked)
        except (ValueError, TypeError) as error:  # Intervals are worked out, and refused, only when shown.
            raise UsageError(str(error)) from None

    def _present(self, fit: Fit, asked: Line) -> None:
        typed = re.match(r"\s*%%deconv\b", self._source)  # And not called from other code, which has no such text.
        panel = None
        if not asked.quiet:
            from deconv_lab.notebook.cell import CellPanel

            panel = CellPanel(fit, self._source) if typed else fit.panel()
            fit.headline()  # Here a refusal is a short message; in `display` it would be a traceback.
        self.shell.user_ns[asked.name] = fit
        if typed:
            self.results[self._cell or self._source] = Result(asked.name, fit, panel)
        if panel is not None:
            if asked.panel:
                self.shell.user_ns[asked.panel] = panel
            display(panel)
        if asked.report:
            try:
                fit.to_html(asked.report)
            except OSError as error:
                reason = f"{asked.report} could not be written: {error.strerror or error}".rstrip(".")
                raise UsageError(f"{reason}. The result is in {asked.name}.") from None
            print(f"Report written to {asked.report}")


def _help() -> str:
    """The page for `%%deconv?`: the magic's own part, and then what `deconvolve` and the laws say of themselves."""
    arguments = (inspect.getdoc(deconvolve) or "").partition("Parameters\n----------\n")[2]
    arguments = re.split(r"\n\w[\w ]*\n-{4,}\n", arguments)[0]
    classes = [
        f"{name}({', '.join(keywords(name))})\n    {(builder.__doc__ or '').splitlines()[0]}"
        for name, builder in BUILDERS.items()
    ]
    return "\n".join([_HELP, "Arguments\n---------", arguments.rstrip(), "\nIn scope\n--------", *classes])


DeconvMagic.deconv.__doc__ = _help()


def _misplaced(line: str) -> None:
    raise UsageError("%%deconv must be the first line of its cell. Move what stands above it, comments too, below it.")


def load(shell: Any) -> None:
    """Give a shell the magic and its completion, once."""
    if "DeconvMagic" in shell.magics_manager.registry:
        return
    magic = DeconvMagic(shell)
    shell.register_magics(magic)
    shell.register_magic_function(_misplaced, "line", "%deconv")  # What IPython takes it for, lower in a cell.
    shell.events.register("pre_run_cell", magic.before_cell)
    shell.Completer.custom_matchers.append(completion.matcher(shell.user_ns))
