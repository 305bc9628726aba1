"""The package is laid out as the page for contributors says."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from inspect import isfunction
from pathlib import Path

import bayes_onesided as bo
from bayes_onesided._util.display import Displayed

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


def trees():
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        yield name.removesuffix(".__init__"), ast.parse(path.read_text())


def test_there_is_no_circle_of_imports():
    modules = dict(trees())
    imports = {
        name: {
            child if (child := f"{node.module}.{alias.name}") in modules else node.module
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_onesided.")
            for alias in node.names
        }
        for name, tree in modules.items()
    }
    assert set(TopologicalSorter(imports).static_order()) == set(modules)  # A circle raises.


def test_no_two_classes_share_a_name():
    names = Counter(n.name for _, tree in trees() for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_call_that_takes_an_executor_uses_it():
    for name, tree in trees():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and "executor" in ast.unparse(node.args):
                private = name.endswith("_util.parallel")
                assert private or "using_executor(executor)" in ast.unparse(node), node.name


def test_every_public_method_of_a_result_follows_the_wording():
    kinds = [bo.Fit, bo.OneSidedModel, Displayed]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__.split(".")[1] not in ("improve", "datasets"):
            for name, member in vars(kind).items():
                function = getattr(member, "fget", member)
                if isfunction(function) and not name.startswith("_"):
                    assert hasattr(function, "__wrapped__"), f"{kind}.{name} needs @reworded"
