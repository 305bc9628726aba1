"""Saving a posterior to one NetCDF file, and loading it. The file holds data, never code.

`save` takes a `Posterior` and writes the newest format. `load` takes a file of any format and
returns a `Posterior`. Read `netcdf.py` first, and then `format3.py`.
"""

from bayes_onesided.storage.netcdf import load, save

__all__ = ["load", "save"]
