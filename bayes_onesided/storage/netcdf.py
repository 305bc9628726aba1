"""The file, and the reader for each version of its format."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xarray as xr

from bayes_onesided.errors import DataError
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.storage import format1, writing

FORMAT = "bayes-onesided fit"
_READERS = {1: format1.read_fit}


def save(posterior: Posterior, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves any old file whole."""
    header = xr.Dataset(attrs={"format": FORMAT, "format_version": writing.VERSION})
    tree = xr.DataTree.from_dict({"/": header, **writing.groups(posterior)})
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist.")
    with TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        tree.to_netcdf(Path(folder) / "fit.nc", engine="h5netcdf")
        os.replace(Path(folder) / "fit.nc", target)


def load(path: str | os.PathLike[str], families: Sequence[Any]) -> Posterior:
    name = repr(os.fspath(path))
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {name}.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise DataError(f"{name} is damaged, or is not a file written by Fit.save.") from error
    if tree.attrs.get("format") != FORMAT:
        raise DataError(f"{name} is a NetCDF file, but was not written by Fit.save.")
    if (version := tree.attrs.get("format_version")) not in _READERS:
        raise DataError(
            f"{name} has format version {version}, and this release reads up to "
            f"{writing.VERSION}. Upgrade bayes-onesided."
        )
    try:
        return _READERS[version](tree, families)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{name} is damaged: {error!r}.") from error
