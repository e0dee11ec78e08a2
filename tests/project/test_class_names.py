"""A reader who meets a class's name should not have to ask which of several it is."""

import ast
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "src" / "gpumem"


def test_no_class_name_is_used_three_times():
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(PACKAGE)))
    assert "Trace" in homes
    assert {name: files for name, files in homes.items() if len(files) > 2} == {}
