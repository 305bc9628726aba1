"""The package is laid out as the page for contributors says."""

import ast
import re
from pathlib import Path

import bayes_onesided as bo

PACKAGE = Path(bo.__file__).parent


def test_imports_run_one_way():
    page = (Path(__file__).parents[1] / "docs/layout.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    order = ["__version__", *(name for row in rows for name in re.findall(r"`(\w+)/?`", row))]
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_onesided"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert order.index(name) <= order.index(owner), f"{path} imports {name}"


def test_few_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 6


def test_the_report_reads_no_private_name():
    for path in PACKAGE.glob("report/**/*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        read = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        assert [name for name in read if re.match("_(?!replace$)[a-z]", name)] == [], path


def test_warnings_are_given_in_one_place():
    giving = [path.name for path in PACKAGE.rglob("*.py") if "warnings.warn(" in path.read_text()]
    assert giving == ["checks.py"]
