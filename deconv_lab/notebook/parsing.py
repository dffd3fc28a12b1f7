"""The two halves of a `%%deconv` cell: its first line, and the body that assigns the arguments."""

import argparse
import ast
import itertools
import keyword
import re
import shlex
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from IPython.core.error import UsageError

import deconv_lab
from deconv_lab.notebook import mistakes
from deconv_lab.notebook.vocabulary import BUILDERS, FLAGS, PARAMETERS, SETTINGS, USAGE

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
        near = mistakes.offer(extra[0], FLAGS) or "."
        raise UsageError(f"{extra[0]!r} is not understood{near} The first line is {USAGE}")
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
        raise UsageError(_place(body, error.lineno or 1) + mistakes.of_syntax(error)) from None
    if joined := next(filter(mistakes.joins_settings, tree.body), None):
        raise UsageError(_place(body, joined.lineno) + mistakes.ONE_A_LINE)
    try:
        exec(code, scope, assigned)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILENAME]
        number = frames[-1].lineno or 1
        statement = next(node for node in tree.body if number <= (node.end_lineno or number))
        raise UsageError(_place(body, number) + mistakes.of_error(error, statement, scope)) from None
    imported = {(n.asname or n.name).split(".")[0] for n in ast.walk(tree) if isinstance(n, ast.alias)}
    for name in assigned:
        if name not in SETTINGS and name not in imported and not name.startswith("_"):
            raise UsageError(mistakes.of_name(name))
    settings = {name: value for name, value in assigned.items() if name in SETTINGS}
    last = {ast.unparse(node.targets[0]): node for node in tree.body if isinstance(node, ast.Assign)}
    for name, node in last.items():
        written = ast.get_source_segment(body, node.value) or ""
        if name in settings and (cure := mistakes.of_value(name, settings[name], written)):
            raise UsageError(_place(body, node.lineno) + cure)
    for name, example in _EXAMPLES.items():
        if name not in settings:
            raise UsageError(f"The cell must assign {name}, as in {example}.")
    return settings


def _place(body: str, number: int) -> str:
    """The start of a message about a line of the body, numbered as in the cell."""
    return f"Line {number + 1}: {''.join(body.splitlines()[number - 1 : number]).strip()}\n"
