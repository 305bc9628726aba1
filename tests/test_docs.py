"""The code in the README and the docs runs, and the package is laid out as they say."""

import re
from pathlib import Path

import pytest

from case_studies import quick_start

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(p.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs_without_a_warning(page, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(BLOCK.findall(page.read_text())), page.name, "exec"), {})
    shown = [w for w in recwarn if not issubclass(w.category, DeprecationWarning | ResourceWarning)]
    assert [str(warning.message) for warning in shown] == []


def test_the_quick_start_prints_and_plots(tmp_path, capsys):
    quick_start.main(["--seed", "0", "--plot", str(tmp_path / "plot.png")])
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("simulated", "truth", "missing_at_random", "everyone"))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
