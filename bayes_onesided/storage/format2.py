"""Format 2: arrays as NetCDF variables, the rest as one JSON record, and a checksum of them all.

Every stored field is named here, so one that is renamed fails in the tests and not in users'
files. To store another, name it in `groups` or `_specification`, and read it in `read_fit`.
The roles are the exception: a file holds every role of its time, under its keyword's name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Encoder, Numeric
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.families import BUILT_IN, Family
from bayes_onesided.inference.posterior import Added, Posterior
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.learned import Boost, Learned, Source
from bayes_onesided.specification.spec import Specification, read
from bayes_onesided.storage import format1, frames, values
from bayes_onesided.storage.format1 import Record

VERSION = 2

_GROUPS = ("contents", "draws", "posterior", "sample_stats", "own_variables")
_PRIORS = "selection leak leaking_shadow coefficient_scale smooth_scale coefficients"
_NUMERIC = "fences centre unit gaps held knots basis codes shrunk"


def groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the groups of the file. `posterior` is there for other tools."""
    spec, draws = posterior.spec, posterior.draws
    table, layout = frames.to_bytes(spec.table.own_frame)
    plain = {k: v for k, v in posterior.settings.items() if isinstance(v, int | float | str)}
    record = _named(posterior, "chains seed method problems progressbar")
    record["added"] = posterior.added and _named(posterior.added, "selection log_likelihood")
    record |= {"specification": _specification(spec), "frame": layout, "settings": plain}
    contents: dict[str, Any] = {
        "record": ("record_byte", np.frombuffer(values.dumps(record).encode(), dtype=np.uint8)),
        "table": ("table_byte", np.frombuffer(table, dtype=np.uint8)),
        "kept": ("source_row", spec.table.kept),
    }
    if spec.learned.values is not None:
        contents["learned"] = (("learned_column", "applicant"), spec.learned.values)
    arrays = {
        "coef": (("sample", "coefficient"), draws.coef),
        "scales": (("sample", "smooth"), draws.scales),
        "selection": (("sample", "stratum")[: draws.selection.ndim], draws.selection),
        "leak": ("sample", draws.leak),
    }
    found = {
        "contents": xr.Dataset(contents),
        "draws": xr.Dataset(arrays),
        "posterior": _with_printable_labels(posterior.dataset),
        "sample_stats": posterior.stats,
        "own_variables": _with_printable_labels(posterior.extras),
    }
    found["contents"].attrs["checksum"] = _checksum(found)
    return found


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    contents = tree["contents"].dataset
    record = values.loads(contents["record"].data.tobytes())
    stored = record["specification"]
    family = _read_family(stored["family"], families)
    ours = {name: tree[name].to_dataset() for name in _GROUPS}
    if _checksum(ours) != contents.attrs["checksum"]:
        raise ValueError("its contents do not match their checksum")
    frame = frames.from_bytes(contents["table"].data.tobytes(), record["frame"])
    roles = Roles(**stored["roles"])  # A role that is newer than the file keeps its default.
    table = read(frame, roles, family, Reader.from_record(stored["reader"]))[0]
    table = replace(table, kept=contents["kept"].data)
    learned = _read_learned(stored, table, ours["contents"])
    spec = format1.specification(stored, table, family, format1.priors(stored["priors"]), learned)
    spec = replace(spec, wording=stored["wording"])
    added = record["added"] and Added(
        record["added"]["selection"], record["added"]["log_likelihood"]
    )
    return replace(format1.posterior(tree, record, spec), added=added, extras=ours["own_variables"])


def _checksum(found: Mapping[str, xr.Dataset]) -> str:
    """Hash every array of numbers, in a form that does not depend on how NetCDF holds it."""
    digest = sha256()
    for group, dataset in sorted(found.items()):
        for name in sorted(map(str, dataset.data_vars)):
            if (array := dataset[name].to_numpy()).dtype.kind in "biuf":
                if array.dtype != np.uint8:
                    array = np.where(np.isnan(array), np.nan, array).astype("<f8")
                digest.update(f"{group}/{name}{array.shape}".encode())
                digest.update(array.tobytes())
    return digest.hexdigest()


def _with_printable_labels(dataset: xr.Dataset) -> xr.Dataset:
    """NetCDF cannot hold a null character or half of a surrogate pair, as a user's label may."""
    return dataset.assign_coords(
        {
            name: [
                str(label).replace("\0", " ").encode(errors="replace").decode()
                for label in labels.to_numpy()
            ]
            for name, labels in dataset.coords.items()
            if labels.dtype.kind in "UOT"
        }
    )


def _named(source: Any, names: str) -> Record:
    return {name: getattr(source, name) for name in names.split()}


def _prior(given: Any) -> Any:
    if isinstance(given, Mapping):
        return tuple((name, _prior(each)) for name, each in given.items())
    return _named(given, "description quantiles favouring") if isinstance(given, Belief) else given


def _specification(spec: Specification) -> Record:
    predictors = spec.calibration.predictors
    return {
        "roles": vars(spec.table.roles),
        "reader": spec.table.reader.record(),
        "identify": spec.identify,
        "wording": spec.wording,
        "priors": {name: _prior(v) for name, v in _named(spec.priors, _PRIORS).items()},
        "family": _family(spec.family),
        "predictors": tuple(_named(p, "name centre unit varies link") for p in predictors),
        "constants": dict(spec.calibration.constants),
        "designs": tuple(map(_design, spec.designs)),
        "learned": _named(spec.learned, "reason names centres units")
        | _named(spec.learned.boost, "setting own")
        | {"design": spec.learned.source and _design(spec.learned.source.design)},
    }


def _design(design: Design) -> Record:
    terms = tuple(tuple((*_encoder(e), r) for e, r in term) for term in design.terms)
    return _named(design, "intercept means learned") | {"terms": terms}


def _read_learned(stored: Record, table: Table, contents: xr.Dataset) -> Learned:
    r = stored["learned"]
    boost = Boost(r["setting"], r["own"])
    if not r["names"]:
        return Learned(boost, r["reason"])
    shadows = format1.read_design(stored["designs"][1]).encoders
    source = Source(table, format1.read_design(r["design"]), shadows)
    columns = contents["learned"].data
    return Learned(boost, r["reason"], source, r["names"], r["centres"], r["units"], columns)


def _encoder(encoder: Encoder) -> tuple[str, Record]:
    factor = {"factor": _named(encoder.factor, "column kind transforms")}
    if isinstance(encoder, Numeric):
        return "numeric", factor | _named(encoder, _NUMERIC)
    return "categorical", factor | _named(encoder, "levels pooled gaps")


def _family(family: Family) -> Record:
    """Settings that are code, such as a function, are left out: the user passes them back in."""

    def refuse(value: Any) -> NoReturn:
        raise TypeError(value)

    given: Any = fields(family) if is_dataclass(family) else ()
    settings: Record | None = {f.name: getattr(family, f.name) for f in given if f.init}
    built_in = type(family) in BUILT_IN
    try:
        values.dumps(settings, str if built_in else refuse)
    except TypeError:
        settings = None
    return {"name": family.name, "built_in": built_in, "settings": settings}


def _read_family(r: Record, families: Sequence[Any]) -> Family:
    if r["settings"] is not None:
        return format1.find_family(r, r["settings"], families)
    for offered in families:
        if not isinstance(offered, type) and offered.name == r["name"]:
            return format1.find_family(r, {}, [offered])
    raise DataError(
        f"The fit uses a family named {r['name']!r} whose settings are code, and files hold no "
        f"code. Pass the same instance: bo.load(path, families=[{r['name']}(...)])."
    )
