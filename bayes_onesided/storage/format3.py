"""Format 3: the table and the model as in format 2, with the draws that answers use.

Every stored field is named here, so one that is renamed fails in the tests and not in users'
files. To store another, name it in `groups` or `_specification`, and read it in `read_fit`.
The roles are the exception: a file holds every role of its time, under its keyword's name.

The regressions' peaks and the scan follow from the table with no random number, so they are
worked out again and not stored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from bayes_onesided._util.display import tree as numbered
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Encoder, Numeric, Walk
from bayes_onesided.evidence.added import Added
from bayes_onesided.families import BUILT_IN, Family
from bayes_onesided.inference.posterior import Posterior, Run
from bayes_onesided.inference.sampling import assemble, groundwork
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification
from bayes_onesided.storage import format2, frames, values
from bayes_onesided.storage.format1 import Record

VERSION = 3

_PRIORS = "selection leak leaking_shadow coefficient_scale smooth_scale coefficients"
_NUMERIC = "fences centre unit gaps held knots basis codes shrunk"
_RUN = "chains seed method problems progressbar own_terms"
_GROUPS = ("contents", "draws", "posterior", "sample_stats", "own_variables")


def groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the groups of the file. `posterior` is there for other tools."""
    spec, draws, run = posterior.spec, posterior.draws, posterior.run
    table, layout = frames.to_bytes(spec.table.own_frame)
    record = _named(run, _RUN) | {
        "settings": {k: v for k, v in run.settings.items() if isinstance(v, int | float | str)},
        "stored": tuple(run.stored),
        "added": tuple(a and _named(a, "grid log_likelihood") for a in posterior.added),
        "specification": _specification(spec),
        "frame": layout,
        "rules": spec.table.rules,
    }
    contents: dict[str, Any] = {
        "record": ("record_byte", np.frombuffer(values.dumps(record).encode(), dtype=np.uint8)),
        "table": ("table_byte", np.frombuffer(table, dtype=np.uint8)),
        "kept": ("source_row", spec.table.kept),
        "automatic": ("applicant", spec.table.course.automatic),
    }
    if spec.learned.values is not None:
        contents["learned"] = (("learned_column", "applicant"), spec.learned.values)
    for name, array in spec.learned.arrays().items():
        contents[f"learned_{name}"] = ([f"{name}_axis{i}" for i in range(array.ndim)], array)
    arrays = {
        "coef": (("sample", "coefficient"), draws.coef),
        "scales": (("sample", "smooth"), draws.scales),
        "selection": (("sample", "stratum"), draws.selection),
    }
    if posterior.unstretched is not None:
        arrays["unstretched"] = (("sample", "coefficient"), posterior.unstretched)
    found = {
        "contents": xr.Dataset(contents),
        "draws": xr.Dataset(arrays),
        "posterior": numbered(posterior=posterior.dataset)["posterior"].to_dataset(),
        "sample_stats": run.stats,
        "own_variables": run.extras,
        **run.stored,
    }
    found = {name: _with_printable_labels(group) for name, group in found.items()}
    found["contents"].attrs["checksum"] = format2.checksum(found)
    return found


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    stored = values.loads(tree["contents"]["record"].data.tobytes())["stored"]
    record, spec = format2.read_contents(tree, families, (*_GROUPS, *stored))
    run = Run(
        **{name: record[name] for name in (*_RUN.split(), "settings")},
        stats=tree["sample_stats"].to_dataset(),
        extras=tree["own_variables"].to_dataset(),
        stored={name: tree[name].to_dataset() for name in stored},
    )
    arrays = {name: array.data for name, array in tree["draws"].dataset.data_vars.items()}
    draws = Draws(arrays["coef"], arrays["scales"], arrays["selection"])
    added = [curve and Added(**curve) for curve in record["added"]]
    found = assemble(spec, *groundwork(spec, added=added), draws, run, stretch=False)
    return replace(found, unstretched=arrays.get("unstretched"))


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


def _encoder(encoder: Encoder) -> tuple[str, Record]:
    factor = {"factor": _named(encoder.factor, "column kind transforms")}
    if isinstance(encoder, Numeric):
        return "numeric", factor | _named(encoder, _NUMERIC)
    if isinstance(encoder, Walk):
        return "walk", factor | _named(encoder, "edges labels") | encoder.clock._asdict()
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
