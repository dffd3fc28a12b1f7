import ast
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
