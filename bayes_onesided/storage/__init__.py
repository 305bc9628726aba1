"""Saving a posterior to one NetCDF file, and loading it. The file holds data, never code.

`save` takes a posterior with its estimators, and writes the newest format. `load` takes a file of
any format, and returns the posterior with the file's header. Read `netcdf.py` first, and then
`format3.py`.
"""

from bayes_onesided.storage.netcdf import load, save
from bayes_onesided.storage.reference import moved_answers

__all__ = ["load", "moved_answers", "save"]
