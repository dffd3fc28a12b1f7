"""The kernel's side of the JupyterLab extension. `labextension/src/kernel.ts` is the other."""

import json
from collections.abc import Callable
from typing import Any

from IPython import get_ipython
from IPython.display import JSON

from deconv_lab.notebook import insertion


def answer(request: str) -> JSON:
    """The reply to one of the extension's questions, which comes as JSON."""
    question = json.loads(request)
    return JSON(_ANSWERS[question["name"]](get_ipython(), **question["args"]))


def _new_cell(shell: Any, **choice: Any) -> dict[str, Any]:
    shell.extension_manager.load_extension("deconv_lab")
    return {"source": insertion.new_cell(shell.user_ns, **choice)}


def _result(shell: Any, cell: str) -> Any:
    magic = shell.magics_manager.registry.get("DeconvMagic")
    if magic is None or cell not in magic.results:
        raise LookupError("This cell has no result in the running kernel. Run it first.")
    return magic.results[cell]


def _written(shell: Any, panel: str, below: bool) -> dict[str, Any]:
    from deconv_lab.notebook.cell import confirm

    confirm(panel, below)
    return {}


def _report(shell: Any, cell: str) -> dict[str, Any]:
    from deconv_lab.report.html import render

    return {"html": render(_result(shell, cell).shown)}


_ANSWERS: dict[str, Callable[..., dict[str, Any]]] = {
    "form": lambda shell, taken: insertion.form(shell.user_ns, taken),
    "new_cell": _new_cell,
    "result_name": lambda shell, cell: {"name": _result(shell, cell).name},
    "written": _written,
    "report": _report,
}
