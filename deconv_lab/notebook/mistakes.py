"""What went wrong in the body of a `%%deconv` cell, and the likely cure."""

import ast
import builtins
import difflib
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from deconv_lab.measurement.source import PER_ROW
from deconv_lab.notebook.frames import column_names
from deconv_lab.notebook.vocabulary import BUILDERS, FLAGS, SETTINGS, keywords
from deconv_lab.options import CHOICES

ONE_A_LINE = "Give each argument a line of its own, with no comma between them."

_ALIASES = {"gaussian": "Normal", "gauss": "Normal", "norm": "Normal", "t": "StudentT"}
_SIZES = ("sigma", "std", "stdev", "stddev", "se", "err", "error", "scale", "sd")  # Words for the size of a noise.


def of_error(error: Exception, statement: ast.AST, scope: Mapping[str, Any]) -> str:
    """For an error that a statement raised."""
    cure = None
    if isinstance(error, NameError) and error.name:
        cure = _undefined(error.name, statement, scope)
    elif isinstance(error, TypeError):
        cure = _wrong_keyword(statement, str(error))
    if cure is None and (isinstance(error, LookupError | AttributeError) or "polars" in repr(type(error))):
        cure = _wrong_column(statement, scope, str(error))
    return cure or f"{type(error).__name__}: {error}"


def of_syntax(error: SyntaxError) -> str:
    if re.search(r"^\s*\w+\s*=[^(\[{]*(\[.*\]|\(.*\))?\s*,\s*\w+\s*=", error.text or ""):
        return ONE_A_LINE
    return f"The body must be plain Python: {error.msg}."


def joins_settings(statement: ast.AST) -> bool:
    """Whether a line is like `data = frame["a"], noise = …`, which Python takes for an assignment to frame["a"]."""
    later = statement.targets[1:] if isinstance(statement, ast.Assign) else []
    return any(
        isinstance(target, ast.Tuple) and ast.unparse((target.elts or [target])[-1]) in SETTINGS for target in later
    )


def of_name(name: str) -> str:
    """For a name that the body assigns, and that is no setting."""
    if f"--{name}" in FLAGS:
        value = {"report": " FILE.html", "panel": " NAME"}.get(name, "")
        return f"{name} belongs on the first line, as in %%deconv fit --{name}{value}."
    near = offer(name, SETTINGS) or f". The arguments are {', '.join(SETTINGS)}."
    return f"{name!r} is not an argument{near} Start a name of your own with an underscore: _{name}."


def of_value(name: str, value: Any, written: str) -> str | None:
    """For a setting whose value, typed as `written`, cannot be what was meant."""
    if isinstance(value, tuple) and len(value) == 1 and written.endswith(","):
        return "Remove the comma at the end of the line: it makes the value a tuple."
    if name == "noise" and (isinstance(value, Real) or hasattr(value, "__array__")):
        size = "that is the noise's sd" if isinstance(value, Real) else "these are error bars"
        sample = "" if isinstance(value, Real) else f" If they are a sample of pure errors, FromSample({written})."
        return f"noise needs a law. If {size}, write noise = Normal(sd={written}).{sample}"
    if name in ("bandwidth", "grid") and isinstance(value, str):
        return f"{name} is a number. To have it chosen from the data, leave this line out."
    return None


def offer(word: str, options: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a sentence that offers the nearest option, or nothing if none is near."""
    by_case = {option.lower(): option for option in options}
    near = difflib.get_close_matches(word.lower(), by_case, 1, cutoff)
    return f": did you mean {by_case[near[0]]!r}?" if near else ""


def _undefined(name: str, statement: ast.AST, scope: Mapping[str, Any]) -> str:
    target = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
    called = any(isinstance(node, ast.Call) and ast.unparse(node.func) == name for node in ast.walk(statement))
    if called and name.lower() in _ALIASES:
        return f"{name!r} is not defined: here that law is called {_ALIASES[name.lower()]}."
    if target == "units" or any(name in words for words in CHOICES.values()):
        return f'Put {name} in quotation marks: "{name}".'
    owners = [key for key, value in scope.items() if not key.startswith("_") and name in column_names(value)]
    if owners:
        return f'{name} is a column, not a variable: write {owners[-1]}["{name}"].'
    near = offer(name, [*scope, *vars(builtins)], cutoff=0.75)
    if not near and called and target == "noise":
        near = f". The laws are {', '.join(key for key, kind in BUILDERS.items() if hasattr(kind, 'characteristic'))}."
    if not near and target in PER_ROW:
        near = f'. For a column, write {target} = frame["{name}"].'
    return f"{name!r} is not defined{near or '. Run the cell that defines it first.'}"


def _wrong_keyword(statement: ast.AST, message: str) -> str | None:
    for call in ast.walk(statement):
        if isinstance(call, ast.Call) and (builder := ast.unparse(call.func).rpartition(".")[2]) in BUILDERS:
            known = keywords(builder)
            for word in (keyword.arg for keyword in call.keywords):
                if word and word not in known and repr(word) in message:
                    near = ": did you mean 'sd'?" if word in _SIZES and "sd" in known else offer(word, known)
                    return f"{builder} has no {word!r}{near or '.'} It takes {', '.join(known) or 'nothing'}."
    return None


def _wrong_column(statement: ast.AST, scope: Mapping[str, Any], message: str) -> str | None:
    for node in ast.walk(statement):
        if not (isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.value, ast.Name)):
            continue
        frame, columns = node.value.id, column_names(scope.get(node.value.id))
        if isinstance(node, ast.Attribute):
            keys = [node.attr]
        else:
            keys = [k.value for k in ast.walk(node.slice) if isinstance(k, ast.Constant) and isinstance(k.value, str)]
            if columns and isinstance(node.slice, ast.Tuple) and len(keys) == len(node.slice.elts):
                listed = ", ".join(map(ast.unparse, node.slice.elts))
                return f"Several columns need two pairs of brackets: {frame}[[{listed}]]."
        for key in keys if columns else []:
            if key not in columns and key in message:
                return f"{frame} has no column {key!r}{offer(key, columns, 0.5) or '.'}"
    return None
