"""The kernel's side of the JupyterLab extension. `labextension/src/kernel.ts` is the other."""

import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from IPython import get_ipython
from IPython.display import JSON, update_display

from deconv_lab.notebook.parsing import is_frame
from deconv_lab.report.code import literal

REWRITE = "application/vnd.deconv-lab.rewrite+json"


def request_rewrite(cell: str, source: str, replaces: Sequence[str]) -> None:
    """Ask the extension to give a cell new text. An update of a display that nobody holds is ignored without it."""
    request = {"cell": cell, "source": source, "replaces": list(replaces)}
    update_display({REWRITE: request}, display_id=uuid.uuid4().hex, raw=True)


def answer(request: str) -> JSON:
    """The reply to one of the extension's questions, which comes as JSON."""
    question = json.loads(request)
    return JSON(_ANSWERS[question["name"]](get_ipython(), **question["args"]))


def _frames(shell: Any) -> dict[str, Any]:
    """The notebook's data frames that have numeric columns, newest first."""
    frames = [
        {"name": name, "rows": len(frame), "columns": columns}
        for name, frame in reversed(list(shell.user_ns.items()))
        if is_frame(frame) and name.isidentifier() and not name.startswith("_") and (columns := _numeric(frame))
    ]
    return {"frames": frames}


def _numeric(frame: Any) -> list[dict[str, Any]]:
    return [
        {"position": position, "label": str(label)}
        for position, (label, kind) in enumerate(zip(frame.columns, frame.dtypes))
        if (kind.is_numeric() if hasattr(kind, "is_numeric") else kind.kind in "iuf")
    ]


def _new_cell(shell: Any, frame: str, positions: list[int], noise: str, sds: list[float]) -> dict[str, Any]:
    """The text of a cell for some columns of a frame, under a name that is free."""
    shell.extension_manager.load_extension("deconv_lab")
    labels = list(shell.user_ns[frame].columns)
    picked = [labels[position] for position in positions]
    if all(isinstance(label, str | int) and labels.count(label) == 1 for label in picked):
        data = f"{frame}[{literal(picked if len(picked) > 1 else picked[0])}]"
    else:
        data = f"{frame}.iloc[:, {literal(positions)}]"
    laws = [f"{noise}(sd={literal(sd)})" for sd in sds]
    law = literal(noise) if not laws else laws[0] if len(laws) == 1 else f"[{', '.join(laws)}]"
    name, number = "fit", 1
    while name in shell.user_ns:
        name = f"fit_{(number := number + 1)}"
    return {"source": f"%%deconv {name}\ndata = {data}\nnoise = {law}"}


def _result(shell: Any, cell: str) -> Any:
    magic = shell.magics_manager.registry.get("DeconvMagic")
    if magic is None or cell not in magic.results:
        raise LookupError("This cell has no result in the running kernel. Run it first.")
    return magic.results[cell]


def _attach(shell: Any, cell: str) -> dict[str, Any]:
    _result(shell, cell).attached = True
    return {}


def _report(shell: Any, cell: str) -> dict[str, Any]:
    from deconv_lab.report.html import render

    return {"html": render(_result(shell, cell).shown)}


_ANSWERS: dict[str, Callable[..., dict[str, Any]]] = {
    "frames": _frames,
    "new_cell": _new_cell,
    "result_name": lambda shell, cell: {"name": _result(shell, cell).name},
    "attach": _attach,
    "report": _report,
}
