import pytest
from support import run, run_json, sql

from hotmem_pack import UsageError, show


@pytest.fixture
def mount(mount_of, page):
    return mount_of(
        page("oak", "An oak.\n\nIt is tall.", to=["élm", "missing", "diary"]),
        page("élm", to=["oak"]),
        page("old", to=["oak"], status="deprecated"),
        page("diary", to=["oak"], audience="private"),
    )


@pytest.mark.parametrize("name", ["élm", "élm.md", "./élm.md", "/e\u0301lm.md", "wiki/élm.md"])
def test_a_record_is_named_by_id_path_or_identifier(mount, name):
    shown = show(name, mount)
    assert shown.id == "élm"
    assert [link.record.id for link in shown.backlinks] == ["oak"]


def test_links_and_live_backlinks(mount):
    shown = run_json("show", "oak", "-m", mount)
    assert shown["record"]["fact_text"] == "An oak.\n\nIt is tall."
    ends = [link["record"] and link["record"]["id"] for link in shown["links"]]
    assert ends == ["élm", None, "diary"]
    assert [link["record"]["id"] for link in shown["backlinks"]] == ["diary", "élm"]
    printed = run("show", "oak", "-m", mount).stdout.decode()
    assert "An oak.\n\nIt is tall." in printed and "missing.md  [not in the mount]" in printed


def test_an_audience_sees_no_trace_of_a_private_record(mount):
    shown = show("oak", mount, audience="team")
    assert [link["id"] for link in shown.record.pack["links"]] == ["élm", None, None]
    assert [link.record.id for link in shown.backlinks] == ["élm"]
    with pytest.raises(UsageError, match="no record"):
        show("diary", mount, audience="team")


def test_a_hidden_record_is_shown_as_such(mount):
    assert b"[deprecated]" in run("show", "old.md", "-m", mount).stdout


def test_backlinks_follow_what_others_wrote(mount):
    sql(mount, "UPDATE memories SET metadata_json = '{}' WHERE id = 'diary'")
    sql(mount, "UPDATE memories SET id = 'ash' WHERE id = 'élm'")
    assert [link.record.id for link in show("oak", mount).backlinks] == ["ash"]


def test_a_path_in_two_namespaces_must_be_told_apart(mount, mount_of, page):
    mount_of(page("twin", source_uri="oak.md", namespace="other"))
    assert b"oak (wiki), twin (other)" in run("show", "oak.md", "-m", mount, expect=2).stderr
    assert show("oak.md", mount, namespace="other").id == "twin"


def test_a_link_names_a_hidden_record_only_where_those_are_shown(mount_of, page):
    mount = mount_of(page("oak", to=["old"]), page("old", status="revoked"))
    assert show("oak", mount).links[0].record.status == "revoked"
    assert show("oak", mount, include_hidden=False).links[0].record is None
