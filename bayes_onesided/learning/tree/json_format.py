"""A tree as JSON and back. The text holds data, never code."""

import json
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided.data import columns
from bayes_onesided.data.reader import FIRST_READER, Reader
from bayes_onesided.errors import DataError
from bayes_onesided.learning.features import Feature
from bayes_onesided.learning.tree.rules import Condition, Node, Split, Tree

FORMAT = "bayes-onesided policy"
VERSION = 2

_DECISIONS = {"approve": True, "reject": False}
_HAS_LEVELS = {"number": False, "yes/no": False, "category": True, "ordered category": True}


def dumps(tree: Tree) -> str:
    """Write a tree as JSON.

    Version 2 also holds the rules for reading labels. Where those are the rules of version 1, the
    text is written as version 1.
    """
    reader = tree.features[0].reader if tree.features else FIRST_READER
    codes = ((columns.as_python(f.name), reader.special_codes(f.name)) for f in tree.features)
    reader = replace(reader, special=tuple(pair for pair in codes if pair[1]))
    record: dict[str, Any] = {
        "format": FORMAT,
        "format_version": 1 if reader == FIRST_READER else VERSION,
        "features": [_feature_record(feature) for feature in tree.features],
        "tree": _node_record(tree.root),
    }
    if reader != FIRST_READER:
        record["reader"] = reader.to_record()
        # JSON has no infinity, but "inf" is a code that matches the same cells.
        record["reader"]["special"] = [
            (
                name,
                [
                    code if isinstance(code, str) or np.isfinite(code) else str(code)
                    for code in codes
                ],
            )
            for name, codes in reader.special
        ]
    return json.dumps(record, indent=2, allow_nan=False)


def loads(text: str | bytes) -> Tree:
    """Read a tree from JSON of either version."""
    remedy = "Pass the text that to_json() gave; for a file, Path(...).read_text()."
    try:
        record = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"This is not JSON text ({error}). {remedy}") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise DataError(f"This JSON does not hold a learned policy. {remedy}")
    if (version := record.get("format_version")) not in (1, VERSION):
        raise DataError(
            f"The policy has format version {version!r}, and this release reads up to {VERSION}. "
            "Upgrade bayes-onesided."
        )
    try:
        reader = FIRST_READER if version == 1 else Reader.from_record(record["reader"])
        feature_list = (_read_feature(feature, reader) for feature in record["features"])
        features = {feature.name: feature for feature in feature_list}
        return Tree(_read_node(record["tree"], features))
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DataError(f"The policy's JSON is damaged: {error!r}. Export it again.") from error


def _feature_record(feature: Feature) -> dict[str, Any]:
    name = columns.as_python(feature.name)
    if not isinstance(name, str | int | float):
        raise DataError(f"JSON cannot hold the column name {name!r}. Rename the column as text.")
    record = {"name": name, "kind": feature.kind, "may_be_missing": feature.has_missing}
    return record | ({"levels": feature.levels} if feature.levels else {})


def _node_record(node: Node) -> Any:
    if not isinstance(node, Split):
        return "approve" if node else "reject"
    test, levels = node.test, node.test.feature.levels
    record = {"feature": columns.as_python(test.feature.name)}
    if levels:
        record["one_of"] = [levels[i] for i in sorted(test.levels)]
    else:
        record["at_most"] = None if test.at_most == -np.inf else test.at_most
    return record | {
        "or_missing": test.missing,
        "then": _node_record(node.yes),
        "else": _node_record(node.no),
    }


def _read_feature(record: Any, reader: Reader) -> Feature:
    levels = _typed(record["levels"], list) if _HAS_LEVELS[record["kind"]] else []
    if len({reader.label(_typed(level, str)) for level in levels}) < len(levels):
        raise ValueError(f"{record['name']!r} has a level twice")
    has_missing = _typed(record["may_be_missing"], bool)
    return Feature(
        _typed(record["name"], str, int, float), record["kind"], has_missing, tuple(levels), reader
    )


def _read_node(record: Any, features: dict[Hashable, Feature]) -> Node:
    if isinstance(record, str):
        return _DECISIONS[record]
    feature, missing = features[record["feature"]], _typed(record["or_missing"], bool)
    if feature.levels:
        levels = frozenset(map(feature.levels.index, _typed(record["one_of"], list)))
        test = Condition(feature, missing, levels=levels)
    elif record["at_most"] is None:
        test = Condition(feature, missing, at_most=-np.inf)
    elif np.isfinite(at_most := float(_typed(record["at_most"], int, float))):
        test = Condition(feature, missing, at_most=at_most)
    else:
        raise ValueError(f"a threshold is {at_most}")
    return Split(test, _read_node(record["then"], features), _read_node(record["else"], features))


def _typed(value: Any, *kinds: type) -> Any:
    """Return the value if it has exactly one of these types, and otherwise raise a TypeError."""
    if type(value) not in kinds:
        raise TypeError(f"{value!r} is not of type {' or '.join(kind.__name__ for kind in kinds)}")
    return value
