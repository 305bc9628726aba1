"""Format 3: the table and the model as in format 2, with the draws that answers use.

Every stored field is named here, so one that is renamed fails in the tests and not in users'
files. To store another, name it in `groups` or `_specification_record`, and read it in
`read_fit`. The roles are the exception: a file holds every role of its time, under its keyword's
name. A key never changes, even where the attribute that it stores has been renamed.

The regressions' modes and the scan follow from the table with no random number, so they are
worked out again and not stored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from bayes_onesided._util.display import data_tree as numbered
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Encoder, Numeric, RandomWalk
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.families import BUILT_IN, Family
from bayes_onesided.inference.posterior import Posterior, Run
from bayes_onesided.inference.sampling import assemble, regress_and_scan
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification
from bayes_onesided.storage import format2, frames, values
from bayes_onesided.storage.format1 import Record

VERSION = 3

_PRIORS = (
    "selection leak leaking_shadow coefficient_scale smooth_scale extrapolation_scale coefficients "
    "instrument_doubt"
)
_GROUPS = ("contents", "draws", "posterior", "sample_stats", "own_variables")


def groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the file's groups by name. The group "posterior" is there for other tools to read."""
    spec, draws, run = posterior.spec, posterior.draws, posterior.run
    table, layout = frames.to_bytes(spec.table.recorded_frame)
    record = {
        "chains": run.chains,
        "seed": run.seed,
        "method": run.method,
        "problems": run.problems,
        "progressbar": run.progressbar,
        "own_terms": run.user_terms,
        "settings": {k: v for k, v in run.settings.items() if isinstance(v, int | float | str)},
        "stored": tuple(run.stored),
        "added": tuple(
            curve and {"grid": curve.grid, "log_likelihood": curve.log_likelihood}
            for curve in posterior.added_evidence
        ),
        "specification": _specification_record(spec),
        "frame": layout,
        "rules": spec.table.rules,
    }
    contents: dict[str, Any] = {
        "record": ("record_byte", np.frombuffer(values.dumps(record).encode(), dtype=np.uint8)),
        "table": ("table_byte", np.frombuffer(table, dtype=np.uint8)),
        "kept": ("source_row", spec.table.included),
        "automatic": ("applicant", spec.table.funnel.automatic),
        "override": ("applicant", spec.override),
    }
    if spec.learned.values is not None:
        contents["learned"] = (("learned_column", "applicant"), spec.learned.values)
    if spec.instrument:
        contents["instrument"] = ("applicant", spec.instrument.values)
    for name, array in spec.learned.arrays().items():
        contents[f"learned_{name}"] = ([f"{name}_axis{i}" for i in range(array.ndim)], array)
    arrays = {
        "coef": (("sample", "coefficient"), draws.coef),
        "scales": (("sample", "smooth"), draws.scales),
        "selection": (("sample", "stratum"), draws.selection),
    }
    if posterior.unstretched is not None:
        arrays["unstretched"] = (("sample", "coefficient"), posterior.unstretched)
    datasets = {
        "contents": xr.Dataset(contents),
        "draws": xr.Dataset(arrays),
        "posterior": numbered(posterior=posterior.dataset)["posterior"].to_dataset(),
        "sample_stats": run.stats,
        "own_variables": run.extras,
        **run.stored,
    }
    datasets = {name: _with_printable_labels(group) for name, group in datasets.items()}
    datasets["contents"].attrs["checksum"] = format2.checksum(datasets)
    return datasets


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    stored = values.loads(tree["contents"]["record"].data.tobytes())["stored"]
    record, spec = format2.read_contents(tree, families, (*_GROUPS, *stored))
    run = Run(
        chains=record["chains"],
        seed=record["seed"],
        method=record["method"],
        problems=record["problems"],
        progressbar=record["progressbar"],
        user_terms=record["own_terms"],
        settings=record["settings"],
        stats=tree["sample_stats"].to_dataset(),
        extras=tree["own_variables"].to_dataset(),
        stored={name: tree[name].to_dataset() for name in stored},
    )
    arrays = {name: array.data for name, array in tree["draws"].dataset.data_vars.items()}
    draws = Draws(arrays["coef"], arrays["scales"], arrays["selection"])
    added = [
        curve and AddedEvidence(grid=curve["grid"], log_likelihood=curve["log_likelihood"])
        for curve in record["added"]
    ]
    posterior = assemble(spec, *regress_and_scan(spec, added=added), draws, run, stretch=False)
    return replace(posterior, unstretched=arrays.get("unstretched"))


def _with_printable_labels(dataset: xr.Dataset) -> xr.Dataset:
    """Replace what NetCDF cannot hold in a label: a null character, or half a surrogate pair."""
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


def _attributes(source: Any, names: str) -> Record:
    """Return the attributes that `names` lists, separated by spaces, under those names."""
    return {name: getattr(source, name) for name in names.split()}


def _prior_record(prior: Any) -> Any:
    if isinstance(prior, Mapping):
        return tuple((name, _prior_record(member)) for name, member in prior.items())
    return (
        _attributes(prior, "description quantiles favouring")
        if isinstance(prior, Belief)
        else prior
    )


def _specification_record(spec: Specification) -> Record:
    predictors = spec.calibration.predictors
    return {
        "roles": vars(spec.table.roles),
        "reader": spec.table.reader.to_record(),
        "identify": spec.identify,
        "wording": spec.wording,
        "priors": {name: _prior_record(v) for name, v in _attributes(spec.priors, _PRIORS).items()},
        "family": _family_record(spec.family),
        "predictors": tuple(_attributes(p, "name centre unit varies link") for p in predictors),
        "constants": dict(spec.calibration.constants),
        "designs": tuple(map(_design_record, spec.designs)),
        "instrument": spec.instrument and _attributes(spec.instrument, "strength labels"),
        "learned": _attributes(spec.learned, "reason names centres units")
        | {"setting": spec.learned.boost.setting, "own": spec.learned.boost.regressor_name}
        | {"design": spec.learned.source and _design_record(spec.learned.source.design)},
    }


def _design_record(design: Design) -> Record:
    terms = tuple(
        tuple((*_encoder_record(encoder), reduced) for encoder, reduced in term)
        for term in design.terms
    )
    return _attributes(design, "intercept means learned") | {"terms": terms}


def _encoder_record(encoder: Encoder) -> tuple[str, Record]:
    factor = {"factor": _attributes(encoder.factor, "column kind transforms")}
    if isinstance(encoder, Numeric):
        return "numeric", (
            factor
            | _attributes(encoder, "fences centre unit gaps")
            | {"held": encoder.clipped}
            | _attributes(encoder, "knots basis codes shrunk")
        )
    if isinstance(encoder, RandomWalk):
        return "walk", factor | _attributes(encoder, "edges labels") | encoder.clock._asdict()
    return "categorical", factor | _attributes(encoder, "levels pooled gaps")


def _family_record(family: Family) -> Record:
    """Return a family's record.

    If any setting is code, such as a function, none is stored, and the user passes the family to
    `load`.
    """

    def refuse(value: Any) -> NoReturn:
        raise TypeError(value)

    family_fields: Any = fields(family) if is_dataclass(family) else ()
    settings: Record | None = {f.name: getattr(family, f.name) for f in family_fields if f.init}
    built_in = type(family) in BUILT_IN
    try:
        values.dumps(settings, str if built_in else refuse)
    except TypeError:
        settings = None
    return {"name": family.name, "built_in": built_in, "settings": settings}
