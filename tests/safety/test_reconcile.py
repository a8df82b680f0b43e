"""`decide`, by its table."""

import pytest

from hotmem_pack.destination import Pair, Version
from hotmem_pack.pipeline.plans import Rules
from hotmem_pack.pipeline.reconcile import decide


def version(text, day=None):
    return text and Version(text.encode(), "", "team", updated_at=day and f"2026-01-0{day}")


@pytest.mark.parametrize(
    ("offered", "held", "received", "usually", "in_a_mirror"),
    [
        ("a", None, None, "add", "add"),
        ("a", "a", "a", "skip", "skip"),
        ("b", "a", "a", "update", "update"),
        ("b", "a", None, "update", "update"),
        ("b", "b", "a", "skip", "skip"),
        ("a", "b", "a", "skip", "conflict"),
        ("a", None, "a", "skip", "conflict"),
        ("c", "b", "a", "conflict", "conflict"),
        ("b", None, "a", "conflict", "conflict"),
    ],
)
def test_three_versions(offered, held, received, usually, in_a_mirror):
    pair = Pair(version(offered), version(held), received and received.encode())
    assert decide(pair, Rules(), is_authority=False) == usually
    assert decide(pair, Rules(mirror=True), is_authority=False) == in_a_mirror


def test_only_an_authority_or_the_user_reverts_a_record():
    pair = Pair(version("old", 1), version("new", 2), b"new")
    assert decide(pair, Rules(), is_authority=False) == "skip"
    assert decide(pair, Rules(), is_authority=True) == "update"
    assert decide(pair, Rules(rewind=True), is_authority=False) == "update"
