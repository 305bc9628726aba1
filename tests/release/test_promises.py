"""A program written against a release keeps working."""

import json

from tests.release.offered import RECORD, offered


def test_nothing_that_was_released_is_gone_and_no_new_argument_is_required():
    released, today = json.loads(RECORD.read_text()), offered()
    for owner, items in released.items():
        assert set(items) <= set(today.get(owner, ["gone"])), owner
        if owner.endswith("()"):
            added = {item for item in set(today[owner]) - set(items) if item.isidentifier()}
            assert {f"{name}?" for name in added} <= set(today[owner]), owner
