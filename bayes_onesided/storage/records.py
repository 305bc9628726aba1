"""A specification as plain JSON values, and back.

What was learned from the table (knots, levels, bins) is stored, not learned again, so a file
means the same to every later release. The field names of the records are part of the format.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.arrays import Bools
from bayes_onesided.beliefs import Belief
from bayes_onesided.design import Design, Factor
from bayes_onesided.design.encoders import Categorical, Numeric
from bayes_onesided.design.matrix import Part
from bayes_onesided.errors import DataError
from bayes_onesided.families import BUILT_IN, Calibration, Family, Predictor
from bayes_onesided.priors import Priors
from bayes_onesided.specification import Designs, Specification, read
from bayes_onesided.table import Roles

_ENCODERS = {"numeric": Numeric, "categorical": Categorical}


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """Write JSON, with NumPy's values as plain ones and anything else through `default`."""

    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if default is None:
            raise DataError(
                f"Cannot save {other!r}. Column names, levels and a family's settings must be "
                "text, numbers or lists of them."
            )
        return default(other)

    return json.dumps(value, default=plain)


def frozen(value: Any) -> Any:
    """Turn JSON's lists back into tuples, at any depth."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def specification_record(spec: Specification) -> dict[str, Any]:
    kinds = {kind: name for name, kind in _ENCODERS.items()}
    family = spec.family
    settings: dict[str, Any] = (
        {f.name: getattr(family, f.name) for f in fields(family)} if is_dataclass(family) else {}
    )
    return {
        "roles": asdict(spec.table.roles),
        "identify": spec.identify,
        "priors": asdict(spec.priors),
        "family": {
            "name": family.name,
            "built_in": type(family) in BUILT_IN,
            # JSON would turn a mapping's keys into text.
            "settings": {
                name: {"pairs": list(value.items())} if isinstance(value, Mapping) else value
                for name, value in settings.items()
            },
        },
        "predictors": [asdict(predictor) for predictor in spec.calibration.predictors],
        "constants": dict(spec.calibration.constants),
        "designs": [
            {
                "intercept": design.intercept,
                "means": design.means,
                "terms": [
                    [[kinds[type(e)], asdict(e), reduced] for e, reduced in term]
                    for term in design.terms
                ],
            }
            for design in spec.designs
        ],
    }


def read_specification(
    record: dict[str, Any], frame: pd.DataFrame, kept: Bools, families: Sequence[Any]
) -> Specification:
    record = frozen(record)
    table, family = read(frame, Roles(**record["roles"]), _family(record["family"], families))
    designs = Designs(*map(_design, record["designs"]))
    priors: Any = {
        k: Belief(**v) if isinstance(v, dict) else v for k, v in record["priors"].items()
    }
    return Specification(
        replace(table, kept=kept),
        designs,
        tuple(design.matrix(frame) for design in designs),
        family,
        Calibration(
            [Predictor(**predictor) for predictor in record["predictors"]],
            constants={name: np.array(value) for name, value in record["constants"].items()},
        ),
        record["identify"],
        Priors(**priors),
    )


def _design(record: dict[str, Any]) -> Design:
    terms = tuple(
        tuple(
            Part(_ENCODERS[kind](**state | {"factor": Factor(**state["factor"])}), reduced)
            for kind, state, reduced in term
        )
        for term in record["terms"]
    )
    return Design(terms, record["intercept"], record["means"])


def _family(record: dict[str, Any], families: Sequence[Any]) -> Family:
    settings = {
        k: dict(v["pairs"]) if isinstance(v, dict) else v for k, v in record["settings"].items()
    }
    known: Sequence[Any] = BUILT_IN if record["built_in"] else families
    for offered in known:
        kind = offered if isinstance(offered, type) else type(offered)
        name = offered.name if isinstance(offered.name, str) else kind.__name__
        if name == record["name"]:
            return kind(**settings) if settings or offered is kind else offered
    raise DataError(
        f"The fit uses a family named {record['name']!r}, and files hold no code. "
        f"Pass it in: bo.load(path, families=[{record['name']}])."
    )
