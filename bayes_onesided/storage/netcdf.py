"""The file: arrays as NetCDF variables, and the rest as one JSON record."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided.errors import DataError
from bayes_onesided.likelihood import Draws
from bayes_onesided.posterior import Posterior
from bayes_onesided.storage import frames, records

FORMAT = "bayes-onesided fit"
VERSION = 1

_DRAWS = {
    "coef": ("sample", "coefficient"),
    "scales": ("sample", "smooth"),
    "selection": ("sample",),
    "leak": ("sample",),
}


def save(posterior: Posterior, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves any old file whole."""
    table, layout = frames.to_bytes(posterior.spec.table.frame)
    record = {
        "specification": records.specification_record(posterior.spec),
        "frame": layout,
        "chains": posterior.chains,
        "seed": posterior.seed,
        "method": posterior.method,
        "problems": posterior.problems,
        "settings": {
            k: v for k, v in posterior.settings.items() if isinstance(v, int | float | str)
        },
        "progressbar": posterior.progressbar,
    }
    contents = {
        "record": ("record_byte", np.frombuffer(records.dumps(record).encode(), dtype=np.uint8)),
        "table": ("table_byte", np.frombuffer(table, dtype=np.uint8)),
        "kept": ("source_row", posterior.spec.table.kept),
    }
    draws = {name: (dims, getattr(posterior.draws, name)) for name, dims in _DRAWS.items()}
    tree = xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs={"format": FORMAT, "format_version": VERSION}),
            "contents": xr.Dataset(contents),
            "draws": xr.Dataset(draws),
            "posterior": posterior.dataset,
            "sample_stats": posterior.stats,
        }
    )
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
    if (version := tree.attrs.get("format_version")) != VERSION:
        raise DataError(
            f"{name} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade bayes-onesided."
        )
    try:
        return _read(tree, families)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{name} is damaged: {error!r}.") from error


def _read(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    contents = tree["contents"]
    record = json.loads(contents["record"].to_numpy().tobytes())
    frame = frames.from_bytes(contents["table"].to_numpy().tobytes(), record["frame"])
    kept = contents["kept"].to_numpy()
    return Posterior(
        spec=records.read_specification(record["specification"], frame, kept, families),
        draws=Draws(*(tree["draws"][name].to_numpy() for name in _DRAWS)),
        chains=record["chains"],
        seed=record["seed"],
        method=record["method"],
        stats=tree["sample_stats"].to_dataset(),
        problems=tuple(record["problems"]),
        settings=record["settings"],
        progressbar=record["progressbar"],
    )
