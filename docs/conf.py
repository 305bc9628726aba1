"""Sphinx settings. The case studies are converted to notebooks here, and run by the build."""

import os
import re
from pathlib import Path

import jupytext
from jupyter_client import KernelManager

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

docs = Path(__file__).parent
data = docs.parent / os.environ.get("BO_DATA", ".")
os.environ.update(BO_DATA=str(data), TQDM_DISABLE="1")

(docs / "case-studies").mkdir(exist_ok=True)
sources = docs.parent / "case_studies"
for source in [*sources.glob("*.py"), *sources.glob("improve/*.py")]:
    text = source.read_text()
    if text.startswith("# %%"):
        notebook = jupytext.reads(text, "py:percent")
        notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
        notebook.metadata["language_info"] = {"name": "python"}
        if not all((data / name).exists() for name in re.findall(r'/ "(\w+\.csv[.\w]*)"', text)):
            nb_execution_excludepatterns.append(f"{source.stem}.ipynb")
            notebook.cells[0].source += "\n\n**The table was absent, so no output is shown.**"
        jupytext.write(notebook, docs / "case-studies" / f"{source.stem}.ipynb")
