import shutil

import pytest
from hypothesis import given, strategies as st
from support import (
    SAMPLES,
    check_mount,
    fact,
    page,
    read_tree,
    run,
    run_json,
    sql,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp

steps = st.tuples(
    st.sampled_from(["edit", "rename", "delete", "private", "public", "asset"]),
    st.sampled_from("abcde"),
    st.sampled_from("abcde"),
)


def change(brain, action, name, other):
    path = brain / f"{name}.md"
    if action == "edit":
        path.write_text(page(f"Now about [{other}]({other}.md)."))
    elif action in ("private", "public"):
        path.write_text(page(f"About {name}.", audience=action))
    elif action == "asset":
        (brain / f"{name}.bin").write_text(other)
    elif path.exists():
        path.rename(brain / f"{other}.md") if action == "rename" else path.unlink()


@pytest.mark.parametrize("audience", [None, "team"])
@given(days=st.lists(st.lists(steps, max_size=4), min_size=1, max_size=4))
def test_a_chain_of_deltas_keeps_a_replica_equal(audience, days, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    brain = write_tree(folder / "brain", {f"{n}.md": page(f"About {n}.") for n in "abcz"})
    base, delta, mount = folder / "base.hmpack", folder / "delta.hmpack", folder / "mount"
    options = {"audience": audience, "format": "okf"}
    hp.pack(brain, base, **options)
    hp.hydrate(base, mount)
    for day in days:
        for step in day:
            change(brain, *step)
        hp.pack(brain, delta, since=base, **options)
        wanted = hp.pack(brain, base, **options)
        assert hp.hydrate(delta, mount).digest == wanted.digest == check_mount(mount)
        again = hp.hydrate(delta, mount)
        assert (again.loaded, again.removed, again.digest) == (0, 0, wanted.digest)
        assert hp.inspect(mount).attachments == wanted.attachments
        if audience:
            assert "private" not in hp.inspect(mount).counts["audience"]


@pytest.fixture
def chain(tmp_path):
    """A mount in state 0, and the deltas to states 1 and 2, which touch different records."""
    states = [
        [fact("a"), fact("b"), fact("c")],
        [fact("a", "second"), fact("b")],
        [fact("a", "second"), fact("b", "third"), fact("d")],
    ]
    files = [write_jsonl(tmp_path / f"{n}.jsonl", records) for n, records in enumerate(states)]
    hp.hydrate(files[0], tmp_path / "mount")
    for n in (1, 2):
        hp.pack(files[n], tmp_path / f"d{n}.hmpack", since=files[n - 1])
    return tmp_path / "mount", tmp_path / "d1.hmpack", tmp_path / "d2.hmpack"


def test_a_gap_is_refused(chain, tmp_path):
    mount, first, second = chain
    before = read_tree(mount)
    assert b"earlier deltas" in run("hydrate", second, "-m", mount, expect=3).stderr
    assert read_tree(mount) == before
    run("hydrate", first, "-m", tmp_path / "none", expect=3)
    assert not (tmp_path / "none").exists()
    hp.hydrate(first, mount)
    assert hp.hydrate(second, mount).digest == hp.verify(second).digest
    assert hp.hydrate(first, mount).digest == hp.verify(second).digest


def test_a_local_change_is_a_conflict_until_forced(chain):
    mount, first, _ = chain
    sql(mount, "UPDATE memories SET fact_text = 'mine ' || id WHERE id IN ('a', 'c')")
    before = check_mount(mount)
    refusal = run_json("hydrate", first, "-m", mount, expect=3)
    assert [problem["where"] for problem in refusal["problems"]] == ["a (a)", "c (c)"]
    assert "--force" in refusal["error"]
    assert check_mount(mount) == before
    report = hp.hydrate(first, mount, force=True)
    assert (report.conflicts, report.digest) == (2, hp.verify(first).digest)
    assert {version.record.fact_text for version in hp.history(mount)} == {"mine a", "mine c"}


def test_other_records_in_the_mount_are_no_gap(chain, tmp_path):
    mount, first, second = chain
    sql(mount, "INSERT INTO memories (id, identifier, fact_text) VALUES ('z', 'z', 'local')")
    hp.hydrate(write_jsonl(tmp_path / "other.jsonl", [fact("y")]), mount)
    brain = write_tree(tmp_path / "brain", {"a.md": page("A")})
    hp.hydrate(brain, mount)
    hp.hydrate(first, mount)
    hp.hydrate(write_tree(brain, {"a.md": page("B")}), mount)
    assert hp.hydrate(second, mount).loaded == 2
    assert hp.inspect(mount).records == 6


def test_a_delta_is_not_a_source(chain, tmp_path):
    _, first, _ = chain
    assert b"is a delta" in run("import", first, expect=2).stderr
    run("clone", first, tmp_path / "clone", expect=2)
    assert run_json("inspect", first)["removals"] == 1


def test_an_invalid_line_is_not_taken_for_a_removal(chain, tmp_path):
    broken = write_jsonl(tmp_path / "broken.jsonl", [fact("a"), fact("b"), {"fact_text": 3}])
    with pytest.raises(hp.UsageError, match="mend"):
        hp.pack(broken, tmp_path / "d.hmpack", since=tmp_path / "0.jsonl")


def test_a_delta_holds_only_new_attachments_and_new_vectors(tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A"), "old.bin": b"old"})
    vectors = tmp_path / "vectors.jsonl"
    write_jsonl(vectors, [fact("v", embedding="AAAAAA==", embedding_model="m", embedding_dim=1)])
    hp.pack([brain, vectors], tmp_path / "base.hmpack")
    hp.clone(tmp_path / "base.hmpack", tmp_path / "mount")
    write_tree(brain, {"copy.bin": b"old", "new.bin": b"new"})
    write_jsonl(vectors, [fact("v", embedding="AACAPw==", embedding_model="m", embedding_dim=1)])
    report = hp.pack([brain, vectors], tmp_path / "d.hmpack", since=tmp_path / "base.hmpack")
    assert (report.records, report.attachments) == (3, 1)
    assert hp.hydrate(tmp_path / "d.hmpack", tmp_path / "mount").vectors.kept == 1


def test_diff(tmp_path):
    pages = {
        "oak.md": page("Tall.\nSee [elm](elm.md) and [nothing](none.md)."),
        "elm.md": page("An elm."),
        "ash.md": page("An ash."),
        "yew.md": page("A yew."),
    }
    old = write_tree(tmp_path / "old", pages)
    new = shutil.copytree(old, tmp_path / "new")
    assert run("diff", old, new).stdout == b""
    (new / "elm.md").rename(new / "wych.md")
    (new / "ash.md").unlink()
    write_tree(new, {"fir.md": page("A fir."), "yew.md": page("A dark yew.", tags="[old]")})
    report = run_json("diff", old, new, "--patch", expect=1)
    names = {key: [entry["name"] for entry in report[key]] for key in ("added", "removed")}
    assert names == {"added": ["fir.md"], "removed": ["ash.md"]}
    assert [(e["old_name"], e["name"]) for e in report["renamed"]] == [("elm.md", "wych.md")]
    assert [(e["name"], e["target"]) for e in report["broken_links"]] == [("oak.md", "elm.md")]
    yew = next(entry for entry in report["changed"] if entry["name"] == "yew.md")
    assert {"fact_text", "tags"} <= set(yew["fields"])
    assert "-A yew.\n+A dark yew." in yew["patch"]


def test_a_patch_of_a_very_long_text_shows_the_changed_part(tmp_path):
    lines = [f"line {number}" for number in range(9000)]
    old = write_jsonl(tmp_path / "old.jsonl", [fact("a", "\n".join(lines))])
    lines[4000] = "changed"
    new = write_jsonl(tmp_path / "new.jsonl", [fact("a", "\n".join(lines))])
    patch = hp.diff(old, new, patch=True).changed[0].patch
    assert patch.endswith("@@ -4001,1 +4001,1 @@\n-line 4000\n+changed")


def test_a_folder_equals_its_mount_and_its_export_in_either_order(tmp_path):
    hp.clone(SAMPLES / "wiki", tmp_path / "mount")
    hp.export(SAMPLES / "wiki", "okf", tmp_path / "export")
    for other in (tmp_path / "mount", tmp_path / "export"):
        assert not hp.diff(SAMPLES / "wiki", other).differs
        assert not hp.diff(other, SAMPLES / "wiki").differs


def test_after_a_rollback_a_later_delta_is_a_gap_again(chain, tmp_path):
    mount, first, second = chain
    for source in (first, second):
        hp.hydrate(source, mount)
    hp.hydrate(tmp_path / "0.jsonl", mount, mirror=True)
    with pytest.raises(hp.RefusedError, match="earlier deltas"):
        hp.hydrate(second, mount)
    assert hp.hydrate(first, mount).digest == hp.verify(first).digest


def test_a_duplicate_takes_the_place_of_an_original_that_a_delta_removes(tmp_path):
    copy = fact("a") | {"id": "copy"}
    old = write_jsonl(tmp_path / "old.jsonl", [fact("a"), copy])
    hp.hydrate(old, tmp_path / "mount")
    delta = hp.pack(write_jsonl(tmp_path / "new.jsonl", [copy]), tmp_path / "d", since=old)
    assert hp.hydrate(tmp_path / "d", tmp_path / "mount").digest == delta.digest


@pytest.mark.parametrize("make_base", [hp.pack, hp.clone])
def test_a_delta_of_a_teams_copy_needs_its_audience(make_base, tmp_path):
    files = {"a.md": page("A"), "diary.md": page("Mine.", audience="private")}
    brain = write_tree(tmp_path / "brain", files)
    make_base(brain, tmp_path / "base", audience="team")
    with pytest.raises(hp.UsageError, match="--audience team"):
        hp.pack(brain, tmp_path / "d", since=tmp_path / "base")
    assert hp.pack(brain, tmp_path / "d", since=tmp_path / "base", audience="private").records == 1
