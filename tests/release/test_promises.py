"""A program written against a release keeps working."""

import json
import re

from tests.release.offered import RECORD, offered

CHANGELOG = (RECORD.parents[2] / "CHANGELOG.md").read_text()
RETIRED = tuple(re.findall(r"^- `(\w+)` is gone", CHANGELOG, re.MULTILINE))


def test_nothing_that_was_released_is_gone_and_no_new_argument_is_required():
    released, today = json.loads(RECORD.read_text()), offered()
    for owner, items in released.items():
        kept = {item for item in items if item.partition("[")[0] not in RETIRED}
        assert kept <= set(today.get(owner, ["gone"])), owner
        if owner.endswith("()"):
            added = {item for item in set(today[owner]) - set(items) if item.isidentifier()}
            assert {f"{name}?" for name in added} <= set(today[owner]), owner
