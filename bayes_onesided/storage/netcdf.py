"""The file, and the reader for each version of its format.

The NetCDF library only ever sees memory. It cannot recover from a failed write to disk, and it
may answer from an older file that is still open under the same name.
"""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_onesided._util.files import checked_destination, write_atomically
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.storage import format1, format2, format3, reference

FORMAT = "bayes-onesided fit"
_READERS = {1: format1.read_fit, 2: format2.read_fit, 3: format3.read_fit}


def save(influence: InfluenceFunctions, path: str | os.PathLike[str]) -> None:
    """Write the newest format. A failure leaves any old file whole."""
    target = checked_destination(path)
    kind = {"format": FORMAT, "format_version": format3.VERSION}
    header = xr.Dataset(attrs=kind | reference.attributes(influence))
    tree = xr.DataTree.from_dict({"/": header, **format3.groups(influence.posterior)})
    write_atomically(target, tree.to_netcdf(engine="h5netcdf"))


def load(
    path: str | os.PathLike[str], families: Sequence[Any], boost: Any = None
) -> tuple[Posterior, dict]:
    """Return the posterior and the header of a file of any format.

    `families` and `boost` are the user's code that it lacks.
    """
    posterior, header = _read(path, families)
    if boost is not None:
        learned = posterior.spec.learned.with_regressor(boost)
        posterior = replace(posterior, spec=replace(posterior.spec, learned=learned))
    return posterior, header


def _read(path: str | os.PathLike[str], families: Sequence[Any]) -> tuple[Posterior, dict]:
    name, source = repr(os.fspath(path)), Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {name}.")
    content = io.BytesIO(source.read_bytes())
    # Damage can surface as any error of any library that reads a part of the file.
    try:
        tree = xr.load_datatree(content, engine="h5netcdf")
    except Exception as error:
        raise DataError(f"{name} is damaged, or is not a file written by Fit.save.") from error
    if tree.attrs.get("format") != FORMAT:
        raise DataError(f"{name} is a NetCDF file, but was not written by Fit.save.")
    if (version := tree.attrs.get("format_version")) not in _READERS:
        raise DataError(
            f"{name} has format version {version}, and this release reads up to "
            f"{format3.VERSION}. Upgrade bayes-onesided."
        )
    try:
        return _READERS[version](tree, families), tree.attrs
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"{name} is damaged: {error!r}. Use another copy, or fit again.") from error
