"""Sphinx settings. The guide's pages and the case studies become notebooks, run by the build."""

import os
import re
from pathlib import Path

import jupytext
from jupyter_client import KernelManager
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

project = "bayes-onesided"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", project, False
html_static_path, html_css_files = ["static"], ["outputs.css"]
default_role = "literal"
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_use_ivar = True
myst_heading_anchors = 3
nb_execution_mode, nb_execution_timeout, nb_execution_in_temp = "force", 900, True
nb_execution_raise_on_error, nb_merge_streams = True, True
nb_execution_excludepatterns = []

# myst-nb has no setting for this, and a kernel warns when its traffic is plain text.
KernelManager.transport_encryption.default_value = "auto"

KERNEL = {
    "kernelspec": {"name": "python3", "display_name": "Python 3"},
    "language_info": {"name": "python"},
}

docs = Path(__file__).parent
data = docs.parent / os.environ.get("BO_DATA", ".")
os.environ.update(BO_DATA=str(data), TQDM_DISABLE="1")
os.environ.pop("MPLBACKEND", None)  # Any backend but the notebook's own would hide the plots.

# A page shows the value of every bare expression, but not the text that stands for a plot.
SET_UP = """
%config InteractiveShell.ast_node_interactivity = "all"
import warnings
warnings.filterwarnings("ignore", category=FutureWarning, module="arviz_stats")
for kind in ("matplotlib.axes._axes.Axes", "arviz_plots.plot_collection.PlotCollection"):
    shown = get_ipython().display_formatter.ipython_display_formatter
    _ = shown.for_type(kind, lambda drawn: None)
"""


def read_page(text):
    """Turn each block of Python in a Markdown page into a cell, so that its output is shown."""
    parts = re.split(r"^```python\n(.*?)^```\n?", text, flags=re.DOTALL | re.MULTILINE)
    cells = [
        (new_code_cell if i % 2 else new_markdown_cell)(p.strip()) for i, p in enumerate(parts)
    ]
    cells.insert(1, new_code_cell(SET_UP, metadata={"tags": ["remove-cell"]}))
    return new_notebook(cells=cells, metadata=KERNEL)


def setup(app):
    app.connect("source-read", as_notebook)


def as_notebook(app, name, source):
    if "\n```python\n" in source[0] and not name.startswith("case-studies/"):
        source[0] = jupytext.writes(read_page(source[0]), "md:myst")


(docs / "case-studies").mkdir(exist_ok=True)
sources = docs.parent / "case_studies"
for source in [*sources.glob("*.py"), *sources.glob("improve/*.py")]:
    text = source.read_text()
    if text.startswith("# %%"):
        notebook = jupytext.reads(text, "py:percent")
        notebook.metadata.update(KERNEL)
        if not all((data / name).exists() for name in re.findall(r'/ "(\w+\.csv[.\w]*)"', text)):
            nb_execution_excludepatterns.append(f"{source.stem}.ipynb")
            notebook.cells[0].source += "\n\n**The table was absent, so no output is shown.**"
        jupytext.write(notebook, docs / "case-studies" / f"{source.stem}.ipynb")
