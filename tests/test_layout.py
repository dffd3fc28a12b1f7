import ast
import re
from pathlib import Path

import deconv_lab

PACKAGE = Path(deconv_lab.__file__).parent
LEVELS = [
    {"_types", "limits", "datasets"},
    {"numerics"},
    {"data", "distributions"},
    {"measurement", "latent"},
    {"methods"},
    {"options"},
    {"results"},
    {"api"},
    {"theory"},
    {"charts"},
    {"report"},
    {"notebook"},
    {"__init__"},
]


def level(name):
    return next(number for number, names in enumerate(LEVELS) if name in names)


def test_imports_point_one_way():
    """Only imports that run with the module count: a fit's `plot` and `panel` load theirs when called."""
    upward = []
    for path in PACKAGE.rglob("*.py"):
        home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("deconv_lab"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward += [(path.name, name) for name in targets if level(name) > level(home)]
    assert upward == []


def test_no_chart_control_or_report_knows_a_method_by_name():
    named = re.compile(r"""method\W{0,2} (==|!=|in|not in) [("]|\[[\w.]*\.method\]""")
    paths = [path for home in ("charts", "notebook", "report") for path in (PACKAGE / home).rglob("*.*")]
    texts = {path.name: path.read_text(encoding="utf-8") for path in paths if path.suffix in (".py", ".html")}
    assert [name for name, text in texts.items() if named.search(text)] == []
