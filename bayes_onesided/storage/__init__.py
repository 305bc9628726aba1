"""A posterior to one NetCDF file and back. The file holds data, never code."""

from bayes_onesided.storage.netcdf import load, save

__all__ = ["load", "save"]
