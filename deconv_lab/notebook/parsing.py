"""The two halves of a `%%deconv` cell: its first line, and the body that assigns the arguments."""

import argparse
import ast
import builtins
import difflib
import inspect
import itertools
import keyword
import re
import shlex
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from IPython.core.error import UsageError

import deconv_lab
from deconv_lab.api import deconvolve
from deconv_lab.measurement.laws import LAWS
from deconv_lab.options import CHOICES

PARAMETERS = inspect.signature(deconvolve).parameters
BUILDERS: dict[str, Any] = LAWS | {name: getattr(deconv_lab, name) for name in ("HigherOrder", "BoxCox", "Replicates")}
FLAGS = ("--report", "--quiet", "--panel")
USAGE = "%%deconv [NAME] [--report FILE.html] [--quiet] [--panel NAME]"

_FILENAME = "<%%deconv>"
_EXAMPLES = {
    "data": 'data = frame["column"]',
    "noise": 'noise = Normal(sd=0.5), or noise = "replicates" if the columns are repeated readings',
}


@dataclass(frozen=True)
class Line:
    """What the first line asks for."""

    name: str
    report: str | None
    quiet: bool
    panel: str | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. The first line is {USAGE}")


def parse_line(text: str) -> Line:
    """Read what follows `%%deconv`."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?", default="fit")
    parser.add_argument("--report")
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("--panel")
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # A backslash or a # may be part of a path.
    try:
        given = list(itertools.takewhile(lambda word: not word.startswith("#"), words))
    except ValueError:
        parser.error("A quotation mark is not closed")
    if any(
        re.match(rf"(--{name}\b|{name}\s*=)", " ".join(given[k:])) for name in PARAMETERS for k in range(len(given))
    ):
        parser.error("Arguments go in the cell's body, one a line, as in bandwidth = 0.5")
    known, extra = parser.parse_known_args(given)
    if extra:
        raise UsageError(f"{extra[0]!r} is not understood{_offer(extra[0], FLAGS) or '.'} The first line is {USAGE}")
    line = Line(**vars(known))
    for name in (line.name, line.panel):
        if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
            parser.error(f"{name!r} cannot name a variable")
    if line.panel and line.quiet:
        parser.error("--quiet shows no panel for --panel to name")
    if line.panel == line.name:
        parser.error("The panel and the result need different names")
    if line.report is not None and not line.report.lower().endswith((".html", ".htm")):
        parser.error(f"The report's name must end in .html; got {line.report!r}")
    return line


class _Assigned(dict[str, Any]):
    """The body's own names. They are copied into its globals, where lambdas and comprehensions look for them."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self.scope[name] = value


def run_body(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Run the body beside a copy of the notebook's variables, and return the arguments that it assigns."""
    # Another library's Normal gives way to ours, but the user's own data called Gamma does not.
    ours = {name: builder for name, builder in BUILDERS.items() if callable(variables.get(name, builder))}
    scope = {"dl": deconv_lab, **variables, **ours}
    assigned = _Assigned(scope)
    try:
        tree = ast.parse(body, _FILENAME)
        code = compile(tree, _FILENAME, "exec")
    except SyntaxError as error:
        raise UsageError(f"{_place(body, error.lineno or 1)}The body must be plain Python: {error.msg}.") from None
    try:
        exec(code, scope, assigned)
    except Exception as error:
        raise UsageError(_explain(error, body, scope)) from None
    imported = {(n.asname or n.name).split(".")[0] for n in ast.walk(tree) if isinstance(n, ast.alias)}
    for name in assigned:
        if name not in PARAMETERS and name not in imported and not name.startswith("_"):
            offer = _offer(name, PARAMETERS) or f". The arguments are {', '.join(PARAMETERS)}."
            raise UsageError(
                f"{name!r} is not an argument{offer} Start a name of your own with an underscore: _{name}."
            )
    for name, example in _EXAMPLES.items():
        if name not in assigned:
            raise UsageError(f"The cell must assign {name}, as in {example}.")
    return {name: value for name, value in assigned.items() if name in PARAMETERS}


def _explain(error: Exception, body: str, scope: Mapping[str, Any]) -> str:
    """The line of the body at which an error arose, the error, and the likely cure."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILENAME]
    place = _place(body, frames[-1].lineno or 1)
    if isinstance(error, NameError) and error.name:
        if any(error.name in words for words in CHOICES.values()):
            return f'{place}Put {error.name} in quotation marks: "{error.name}".'
        offer = _offer(error.name, [*scope, *vars(builtins)], cutoff=0.75) or ". Run the cell that defines it first."
        return f"{place}{error.name!r} is not defined{offer}"
    nodes = list(ast.walk(ast.parse(body)))
    for node in nodes if isinstance(error, KeyError) or "ColumnNotFound" in type(error).__name__ else []:
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            columns = column_names(scope.get(node.value.id))
            keys = [key.value for key in ast.walk(node.slice) if isinstance(key, ast.Constant)]
            for key in keys if columns else []:
                if isinstance(key, str) and key not in columns and key in str(error):
                    return f"{place}{node.value.id} has no column {key!r}{_offer(key, columns) or '.'}"
    return f"{place}{type(error).__name__}: {error}"


def keywords(builder: str) -> list[str]:
    """The names of a law's, kernel's or transform's parameters."""
    parameters = inspect.signature(BUILDERS[builder]).parameters
    return [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_POSITIONAL]


def column_names(frame: object) -> list[str]:
    """Those of a data frame's columns that are named by text; nothing for any other value."""
    return [name for name in getattr(frame, "columns", []) if isinstance(name, str)] if is_frame(frame) else []


def is_frame(value: object) -> bool:
    """Whether a value is a pandas or polars DataFrame, told without importing either or touching the value."""
    return any(
        kind.__name__ == "DataFrame" and kind.__module__.split(".")[0] in ("pandas", "polars")
        for kind in type(value).__mro__
    )


def _place(body: str, number: int) -> str:
    """The start of a message about a line of the body, numbered as in the cell."""
    return f"Line {number + 1}: {''.join(body.splitlines()[number - 1 : number]).strip()}\n"


def _offer(word: str, options: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a sentence that offers the nearest option, or nothing if none is near."""
    by_case = {option.lower(): option for option in options}
    near = difflib.get_close_matches(word.lower(), by_case, 1, cutoff)
    return f": did you mean {by_case[near[0]]!r}?" if near else ""
