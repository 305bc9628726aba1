"""The code in the README and the docstrings runs. The site's build runs that of the other pages."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from case_studies import quick_start

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
SOURCES = [p for p in sorted(ROOT.glob("bayes_onesided/**/*.py")) if ">>>" in p.read_text()]


@pytest.fixture(scope="module")
def names():
    """What an example in a docstring may take for granted."""
    book = bo.datasets.simulate_book("zones", 3000, test_chance=0.05, random_seed=0)
    model = bo.OneSidedModel(book.data, **book.roles)
    fit = model.fit(method="laplace", draws=25, random_seed=0, progressbar=False)
    running_book = bo.datasets.simulate_book("zones", 2000, horizon=24, random_seed=0)
    running = bo.OneSidedModel(running_book.data, **running_book.roles).fit(
        method="laplace", draws=25, random_seed=0, progressbar=False
    )
    visits = bo.datasets.pomdp("clinic").sample(4000, random_seed=0)
    steps = {name: name for name in ("action", "reward", "episode", "time")}
    setting = bo.improve.GreyBox("propensity")
    clinic = bo.improve.ImprovementModel(visits, **steps, observed="reading", setting=setting)
    logged = clinic.fit(draws=200, random_seed=0)
    return {"bo": bo, "np": np, "pd": pd, **locals()}


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_the_examples_in_docstrings_give_what_they_show(source, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = import_module(".".join(source.relative_to(ROOT).with_suffix("").parts))
    found = doctest.testmod(module, globs=names)
    assert (found.failed, found.attempted > 0) == (0, True)


def test_the_readme_s_example_runs_without_a_warning(tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(BLOCK.findall((ROOT / "README.md").read_text())), {})
    assert "Adopt “new score”." in (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = [w for w in recwarn if not issubclass(w.category, DeprecationWarning | ResourceWarning)]
    assert [str(warning.message) for warning in shown] == []


def test_the_quick_start_ends_at_a_decision_and_a_report(tmp_path, capsys):
    quick_start.main(["--seed", "0", "--plot", str(tmp_path / "plot.png")])
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("simulated", "truth", "missing_at_random", "everyone"))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "Adopt “today" in (tmp_path / "plot.html").read_text(encoding="utf-8")
