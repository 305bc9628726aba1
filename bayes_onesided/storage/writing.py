"""A posterior in the newest format: arrays as NetCDF variables, and the rest as one JSON record."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided.data.design.encoders import Encoder, Numeric
from bayes_onesided.families import BUILT_IN, Family
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.spec import Specification
from bayes_onesided.storage import frames

VERSION = 1


def groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the groups of the file. `posterior` is there for other tools, and is never read."""
    spec, draws = posterior.spec, posterior.draws
    table, layout = frames.to_bytes(spec.table.frame)
    plain = {k: v for k, v in posterior.settings.items() if isinstance(v, int | float | str)}
    record = _named(posterior, "chains seed method problems progressbar")
    record |= {"specification": _specification(spec), "frame": layout, "settings": plain}
    contents = {
        "record": ("record_byte", np.frombuffer(frames.dumps(record).encode(), dtype=np.uint8)),
        "table": ("table_byte", np.frombuffer(table, dtype=np.uint8)),
        "kept": ("source_row", spec.table.kept),
    }
    arrays = {
        "coef": (("sample", "coefficient"), draws.coef),
        "scales": (("sample", "smooth"), draws.scales),
        "selection": ("sample", draws.selection),
        "leak": ("sample", draws.leak),
    }
    return {
        "contents": xr.Dataset(contents),
        "draws": xr.Dataset(arrays),
        "posterior": posterior.dataset,
        "sample_stats": posterior.stats,
    }


def _named(source: Any, names: str) -> dict[str, Any]:
    """The names are the format's, so a field that is renamed fails here and not in users' files."""
    found = {name: getattr(source, name) for name in names.split()}
    return {
        name: _named(value, "description quantiles") if isinstance(value, Belief) else value
        for name, value in found.items()
    }


def _specification(spec: Specification) -> dict[str, Any]:
    predictors = spec.calibration.predictors
    roles = "outcome approved covariates shadow event weights cluster"
    priors = "selection leak leaking_shadow coefficient_scale smooth_scale"
    return {
        "roles": _named(spec.table.roles, roles),
        "identify": spec.identify,
        "priors": _named(spec.priors, priors),
        "family": _family(spec.family),
        "predictors": [_named(p, "name centre unit varies link") for p in predictors],
        "constants": dict(spec.calibration.constants),
        "designs": [
            _named(design, "intercept means")
            | {"terms": [[[*_encoder(e), reduced] for e, reduced in t] for t in design.terms]}
            for design in spec.designs
        ],
    }


def _encoder(encoder: Encoder) -> tuple[str, dict[str, Any]]:
    factor = {"factor": _named(encoder.factor, "column kind transforms")}
    if isinstance(encoder, Numeric):
        return "numeric", factor | _named(encoder, "fences centre unit gaps held knots basis")
    return "categorical", factor | _named(encoder, "levels pooled gaps")


def _family(family: Family) -> dict[str, Any]:
    given: Any = fields(family) if is_dataclass(family) else ()
    settings = {field.name: getattr(family, field.name) for field in given}
    # JSON would turn a mapping's keys into text.
    pairs = {k: {"pairs": list(v.items())} for k, v in settings.items() if isinstance(v, Mapping)}
    return {"name": family.name, "built_in": type(family) in BUILT_IN, "settings": settings | pairs}
