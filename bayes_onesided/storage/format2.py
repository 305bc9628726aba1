"""Format 2: arrays as NetCDF variables, the rest as one JSON record, and a checksum of them all.

Format 3 holds the table and the model in the same way, and shares the public functions below.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.families import Family
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.specification.instrument import InstrumentTerm
from bayes_onesided.specification.learned import Boost, LearnedColumns, LearningInputs
from bayes_onesided.specification.overrides import as_unjudged
from bayes_onesided.specification.spec import Specification, read_table_and_family
from bayes_onesided.storage import format1, frames, values
from bayes_onesided.storage.format1 import Record

_GROUPS = ("contents", "draws", "posterior", "sample_stats", "own_variables")


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    record, spec = read_contents(tree, families, _GROUPS)
    curves = [record["added"]] if record["added"] else []
    added = [AddedEvidence(grid=c["selection"], log_likelihood=c["log_likelihood"]) for c in curves]
    return format1.redraw_posterior(tree, record, spec, added)


def read_contents(
    tree: xr.DataTree, families: Sequence[Any], checked: Iterable[str]
) -> tuple[Record, Specification]:
    """Return the record and the model, if the `checked` groups match their checksum."""
    contents = tree["contents"].to_dataset()
    record = values.loads(contents["record"].data.tobytes())
    stored = record["specification"]
    family = _read_family(stored["family"], families)
    if checksum({name: tree[name].to_dataset() for name in checked}) != contents.attrs["checksum"]:
        raise ValueError("its contents do not match their checksum")
    frame = frames.from_bytes(contents["table"].data.tobytes(), record["frame"])
    roles = Roles(**stored["roles"])  # A role that is newer than the file keeps its default.
    table = read_table_and_family(frame, roles, family, Reader.from_record(stored["reader"]))[0]
    table = replace(table, included=contents["kept"].data)
    if rules := record.get("rules"):
        funnel = table.funnel._replace(automatic=contents["automatic"].data)
        table = replace(table, funnel=funnel, rules=rules)
    overrides = contents["override"].data if "override" in contents else np.zeros(len(table), bool)
    learned = _read_learned(stored, as_unjudged(table, overrides), contents)
    term = stored.get("instrument")
    instrument = term and InstrumentTerm(contents["instrument"].data, **term)
    priors = format1.priors(stored["priors"])
    spec = format1.specification(stored, table, family, priors, learned, instrument)
    return record, replace(spec, wording=stored["wording"], override_rows=np.flatnonzero(overrides))


def checksum(groups: Mapping[str, xr.Dataset]) -> str:
    """Hash every array of numbers, in a form that does not depend on how NetCDF holds it."""
    digest = sha256()
    for group, dataset in sorted(groups.items()):
        for name in sorted(map(str, dataset.data_vars)):
            if (array := dataset[name].to_numpy()).dtype.kind in "biuf":
                if array.dtype != np.uint8:
                    array = np.where(np.isnan(array), np.nan, array).astype("<f8")
                digest.update(f"{group}/{name}{array.shape}".encode())
                digest.update(array.tobytes())
    return digest.hexdigest()


def _read_learned(stored: Record, table: Table, contents: xr.Dataset) -> LearnedColumns:
    record = stored["learned"]
    boost = Boost(record["setting"], record["own"])
    if not record["names"]:
        return LearnedColumns(boost, record["reason"])
    shadows = format1.read_design(stored["designs"][1]).encoders
    source = LearningInputs(table, format1.read_design(record["design"]), shadows)
    columns = record["names"], record["centres"], record["units"], contents["learned"].data
    array_names = (name for name in map(str, contents.data_vars) if name.startswith("learned_"))
    arrays = {name.removeprefix("learned_"): contents[name].data for name in array_names}
    return LearnedColumns(boost, record["reason"], source, *columns, arrays)


def _read_family(record: Record, families: Sequence[Any]) -> Family:
    if record["settings"] is not None:
        return format1.find_family(record, record["settings"], families)
    for candidate in families:
        if not isinstance(candidate, type) and candidate.name == record["name"]:
            return format1.find_family(record, {}, [candidate])
    raise DataError(
        f"The fit uses a family named {record['name']!r} whose settings are code, and files hold "
        f"no code. Pass the same instance: bo.load(path, families=[{record['name']}(...)])."
    )
