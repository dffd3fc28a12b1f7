"""A cell replaces only what this package made: an earlier fit, panel or report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

from deconv_lab.notebook.parsing import Line

# Every report opens with this policy, and names the package in its methods.
_POLICY = b'<meta http-equiv="Content-Security-Policy" content="default-src \'none\';'


def require_free(line: Line, variables: Mapping[str, Any]) -> None:
    for name, kind, usage in ((line.name, "Fit", "%%deconv"), (line.panel, "Panel", "--panel")):
        if name is not None and (value := variables.get(name)) is not None and not _is_ours(value, kind):
            raise UsageError(
                f"{name} holds your {type(value).__name__}, which the {kind.lower()} would replace. Choose another "
                f"name, as in {usage} {name}_{kind.lower()}, or run del {name} first."
            )
    if line.report is not None and (path := Path(line.report).expanduser()).is_file() and not _is_report(path):
        raise UsageError(f"{line.report} exists, and is not a deconv_lab report. Choose another name, or delete it.")


def _is_ours(value: object, kind: str) -> bool:
    """Told by name, so that it holds after the package is reloaded."""
    return any(each.__name__ == kind and each.__module__.startswith("deconv_lab.") for each in type(value).__mro__)


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _POLICY in file.read(1024) and b"deconv_lab" in file.read()
    except OSError:
        return False
