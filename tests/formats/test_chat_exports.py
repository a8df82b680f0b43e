"""ChatGPT's and Claude.ai's data exports."""

import io
import json
import os
import shutil
import time
import zipfile

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, codes, read_tree, run, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_hidden
from hotmem_pack.record import canonical

both = pytest.mark.parametrize("service", ["chatgpt", "claude-ai"])
LINK = "https://downloads.example.com/secret-link"


def chat(service, name, *texts, account="rosa"):
    """A conversation with no branches."""
    texts = texts or [f"about {name}"]
    if service == "claude-ai":
        listed = [{"uuid": f"m{n}", "text": t, "sender": "human"} for n, t in enumerate(texts)]
        return {"uuid": name, "name": name, "account": {"uuid": account}, "chat_messages": listed}
    mapping = {f"m{n}": node(f"m{n - 1}", text) for n, text in enumerate(texts)}
    return {"title": name, "conversation_id": name, "mapping": mapping}


def node(parent, text, **fields):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": "user"}, "content": content, **fields}}


def chats(service, names, **options):
    return [chat(service, name, **options) for name in names]


def encoded(files):
    return {k: v if isinstance(v, bytes) else json.dumps(v).encode() for k, v in files.items()}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in encoded(files).items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def save(path, files, days_ago=0):
    """As a folder, a zip, or the one file of a `.json`."""
    if path.suffix:
        content = zipped(files) if path.suffix == ".zip" else next(iter(encoded(files).values()))
        write_tree(path.parent, {path.name: content})
    else:
        write_tree(path, encoded(files))
    for one in (path, *path.rglob("*")):
        os.utime(one, (time.time() - days_ago * 86400,) * 2)
    return path


def manifest(service, *names):
    if service == "chatgpt":
        listed = {"conversations.json": {"files": [f"{name}.json" for name in names]}}
        return {"export_manifest.json": {"version": 1, "logical_files": listed}}
    listed = [{"filename": f"{name}.zip", "export_url": LINK} for name in names]
    return {"manifest-1.json": {"data_files": listed}}


def part(service, number, conversations):
    if service == "chatgpt":
        return {f"conversations-{number:03}.json": conversations}
    return {f"conversations-{number:03}.zip": zipped({"conversations.json": conversations})}


def read(source, **options):
    report = hp.Report()
    return list(hp.read(source, report=report, **options)), report


def threads(source):
    return "".join(sorted({record.pack.get("thread", "") for record in read(source)[0]}))


def shown(records):
    live = [one for one in records if one.pack["role"] == "message" and not is_hidden(one)]
    return [(one.pack["position"], one.pack["speaker"], one.fact_text) for one in live]


def test_chatgpt_shows_the_kept_branch_and_hides_the_rest():
    records, _ = read(SAMPLES / "chatgpt")
    assert shown(records) == [
        (1, "user", "Remember that I keep forty pear trees. When should I prune them?"),
        (2, "assistant", "Prune in late winter, before the buds swell."),
        (1, "user", "Is this basket press large enough for perry?"),
        (2, "assistant", "It holds about twenty litres of pulp, enough for one barrel a day."),
    ]
    assert {one.fact_text: one.pack["role"] for one in records if is_hidden(one)} == {
        "Cut them back in midsummer heat.": "message",
        "Keeps an orchard of forty pears.": "memory",
        "Grows fruit on a hillside.": "instructions",
        "Answer briefly, in metric units.": "instructions",
    }
    first = records[0]
    assert (first.pack["title"], first.pack["thread"]) == ("Pruning pear trees", "6f1c2a90-pears")
    assert first.created_at == "2025-12-01T09:30:20.500000Z"


def test_chatgpt_traces_come_once_and_never_from_a_chat_not_to_be_remembered(tmp_path):
    context = {"content_type": "model_editable_context", "model_set_context": "Likes quince."}
    listed = chats("chatgpt", "abc")
    for one in listed:
        one["current_node"] = "m0"
        one["mapping"] |= {"x": node("m0", "", content=context)}
        one["mapping"] |= {"y": node("x", f"saved in {one['title']}", recipient="bio")}
    listed[2]["is_do_not_remember"] = True
    records, report = read(save(tmp_path / "a.json", {"": listed}))
    hidden = [one.fact_text for one in records if is_hidden(one)]
    assert (hidden, report.invalid) == (["Likes quince.", "saved in a", "saved in b"], 0)


def test_chatgpt_without_a_current_node_keeps_the_newest_leaf(tmp_path):
    one = chat("chatgpt", "a", '\ue200entity\ue202["fruit","Quince",1]\ue201 jam \ud83c')
    one["mapping"]["new"] = node("m0", "new", create_time=1764581500)
    one["mapping"]["old"] = node("m0", "old", create_time=1764581400)
    records, _ = read(save(tmp_path / "a.json", {"": [one]}))
    assert shown(records) == [(1, "user", "Quince jam \ufffd"), (2, "user", "new")]


def test_claude_memories_projects_and_messages():
    records, _ = read(SAMPLES / "claude-ai")
    assert [(one.pack["role"], one.pack["title"], is_hidden(one)) for one in records] == [
        ("memory", "Memory", False),
        ("memory", "Memory", False),
        ("memory", "pears", False),
        ("project", "Harvest", False),
        ("instructions", "Harvest", False),
        ("source", "crates.pdf", False),
        *[("message", "Frost in blossom time", hidden) for hidden in (False, True, False)],
        ("source", "forecast.txt", False),
        ("summary", "Frost in blossom time", False),
    ]
    assert records[1].parent_memory == records[3].id
    assert records[2].fact_text == "- Forty trees, mostly Conference"
    assert [place[:2] for place in shown(records)] == [(1, "user"), (2, "assistant")]


def test_claude_takes_only_what_was_said(tmp_path):
    one = chat("claude-ai", "a", "filler", "filler", "plain")
    blocks = [{"type": kind, "text": kind} for kind in ("injected_prompt_block", "text", "new")]
    one["chat_messages"][0]["content"] = blocks
    one["chat_messages"][1]["content"] = [{"type": "tool_use", "input": {}}]
    records, _ = read(save(tmp_path / "a.json", {"": [one]}))
    assert shown(records) == [(1, "user", "text"), (2, "user", "plain")]


def claude_layouts():
    sample = {k: json.loads(v) for k, v in read_tree(SAMPLES / "claude-ai").items()}
    project = next(name for name in sample if name.startswith("projects/"))
    categories = {
        "conversations-000": {"conversations.json": sample["conversations.json"]},
        "projects-000": {project: sample[project]},
        "memories-000": {"memories/rosa.json": sample["memories.json"][0]},
        "light_metadata-000": {"users.json": sample["users.json"]},
    }
    listing = manifest("claude-ai", *categories)
    zips = {f"{name}.zip": zipped(files) for name, files in categories.items()}
    apart = {f"{k}/{name}": v for k, files in categories.items() for name, v in files.items()}
    return {
        "arrays": {k: v for k, v in sample.items() if k != project}
        | {
            "projects.json": [
                sample[project],
                {"uuid": "x", "name": "", "is_starter_project": True},
            ]
        },
        "project files": sample,
        "zips": listing | zips,
        "zips alone": zips,
        "unpacked": listing | {f"a/b/{name}": value for name, value in apart.items()},
        "zips and unpacked": listing | zips | apart,
        "unpacked together": listing | {k.partition("/")[2]: v for k, v in apart.items()},
    }


def chatgpt_layouts():
    sample = read_tree(SAMPLES / "chatgpt")
    joined = [one for name in sample if name.startswith("conv") for one in json.loads(sample[name])]
    return {
        "one file": {"conversations.json": joined, "user.json": b"\xff", "file-1-notes.md": b"x"},
        "in an object": {"conversations.json": {"conversations": joined}},
        "shards": sample,
        "over an earlier export": sample | {"conversations.json": chats("chatgpt", "z")},
        "in a zip": {
            "report.html": b"",
            "Activity/Conversations_1-chatgpt-0001.zip": zipped(sample),
        },
    }


LAYOUTS = {"chatgpt": chatgpt_layouts(), "claude-ai": claude_layouts()}


@pytest.mark.parametrize("name", ["export", "export (1).zip"])
@pytest.mark.parametrize(("service", "layout"), [(s, k) for s in LAYOUTS for k in LAYOUTS[s]])
def test_every_layout_gives_the_same_records(service, layout, name, tmp_path):
    records, report = read(save(tmp_path / name, LAYOUTS[service][layout]))
    assert (records, report.invalid) == (read(SAMPLES / service)[0], 0)


@pytest.mark.parametrize("name", ["memories.json", "projects/29e8f6b1-harvest.json"])
def test_one_file_of_a_claude_export_under_any_name(name, tmp_path):
    records, _ = read(shutil.copy(SAMPLES / "claude-ai" / name, tmp_path / "saved.json"))
    assert len(records) == 3 and all(one in read(SAMPLES / "claude-ai")[0] for one in records)


@both
def test_all_is_private_and_nothing_of_the_account_is_kept(service, tmp_path):
    files = LAYOUTS[service]["shards" if service == "chatgpt" else "zips"]
    source = save(tmp_path / "export.zip", files)
    records, _ = read(source)
    assert {audience_of(one) for one in records} == {"private"}
    assert read(source, audience="team")[0] == []
    hp.hydrate(source, tmp_path / "mount")
    kept = b"".join([*map(canonical, records), *read_tree(tmp_path / "mount").values()])
    for detail in (b"example.com", b"Rosa Example", b"5d0c7e52", b"user-rosa"):
        assert detail not in kept


@both
@pytest.mark.parametrize("new_form", ["", ".zip", ".json"])
@pytest.mark.parametrize("old_form", ["", ".zip", ".json"])
def test_a_newer_export_updates_a_mount_and_an_older_does_not(
    service, old_form, new_form, tmp_path
):
    mount = tmp_path / "mount"
    old = save(tmp_path / f"may{old_form}", {"conversations.json": chats(service, "abcd")}, 30)
    later = [chat(service, "b", "about b", "more"), *chats(service, "cde")]
    new = save(tmp_path / f"june{new_form}", {"conversations.json": later})
    hp.hydrate(old, mount)
    report = hp.hydrate(new, mount)
    assert (report.loaded, report.removed, threads(mount)) == (2, 1, "bcde")
    assert hp.hydrate(new, mount).loaded == 0
    assert codes(hp.hydrate(old, mount).problems) == ["older-copy"]
    assert threads(mount) == "bcde"


def test_a_second_persons_chatgpt_export_needs_a_namespace(tmp_path):
    mount = tmp_path / "mount"
    hp.hydrate(save(tmp_path / "rosa.json", {"": chats("chatgpt", "a")}, 1), mount)
    other = save(tmp_path / "omar.json", {"": chats("chatgpt", "xyz")})
    with pytest.raises(hp.RefusedError, match="--namespace"):
        hp.hydrate(other, mount)
    with pytest.raises(hp.UsageError, match="both whole exports"):
        hp.hydrate([tmp_path / "rosa.json", other], mount)
    hp.hydrate(other, mount, namespace="omar")
    hp.hydrate(tmp_path / "rosa.json", mount)
    assert threads(mount) == "axyz"


def test_claude_accounts_are_kept_apart(tmp_path):
    def export(account, names, shared_by):
        project = {"uuid": f"by {shared_by} for {account}", "name": "P"}
        memory = {"conversations_memory": account, "account_uuid": account}
        memory["memory_files"] = [{"path": "/../../profile.md", "content": account}]
        files = {
            "conversations.json": chats("claude-ai", names, account=account),
            "projects.json": [project | {"creator": {"uuid": shared_by}}],
            f"memories/{account}.json": memory,
        }
        return save(tmp_path / f"{account}.zip", files)

    mount = tmp_path / "mount"
    hp.hydrate(export("rosa", "abc", "rosa"), mount)
    assert hp.hydrate(export("omar", "xy", "rosa"), mount).removed == 0
    assert hp.hydrate(export("omar", "", "rosa"), mount).removed == 2
    assert threads(mount) == "abc"
    texts = [one.fact_text for one in hp.read(mount) if one.pack["role"] == "memory"]
    assert sorted(texts) == ["omar", "omar", "rosa", "rosa"]


@both
def test_only_an_export_with_all_its_parts_removes(service, tmp_path):
    mount = tmp_path / "mount"
    listing = manifest(service, "conversations-000", "conversations-001")
    first, last = part(service, 0, chats(service, "abc")), part(service, 1, chats(service, "de"))
    hp.hydrate(save(tmp_path / "all", listing | first | last, 1), mount)
    lacking = hp.hydrate(save(tmp_path / "lacking", listing | first), mount)
    assert codes(lacking.problems) == ["missing-part"]
    assert codes(hp.hydrate(save(tmp_path / "unlisted", first), mount).warnings) == ["partial"]
    hp.hydrate(tmp_path / "unlisted" / next(iter(first)), mount)
    hp.hydrate(save(tmp_path / "one.json", {"": chat(service, "a")}), mount)
    assert threads(mount) == "abcde"
    hp.hydrate(
        save(tmp_path / "new", listing | first | part(service, 1, chats(service, "d"))), mount
    )
    assert threads(mount) == "abcd"


def test_claude_memories_alone_remove_no_chats(tmp_path):
    files = LAYOUTS["claude-ai"]["zips"]
    hp.hydrate(save(tmp_path / "all", files, 1), tmp_path / "mount")
    some = {name: files[name] for name in ("manifest-1.json", "memories-000.zip")}
    report = hp.hydrate(save(tmp_path / "some", some), tmp_path / "mount")
    assert (report.removed, codes(report.warnings)) == (0, ["missing-part"] * 2)


@pytest.mark.parametrize(
    ("service", "fault"),
    [
        ("chatgpt", {"mapping": None}),
        ("chatgpt", {"mapping": {"x": node("y", "1"), "y": node("x", "2")}}),
        ("chatgpt", {"mapping": {"x": node(None, "", content={"content_type": "text"})}}),
        ("chatgpt", {"mapping": {"x": {"msg": "1"}, "y": {"msg": "2"}}}),
        ("claude-ai", {"chat_messages": "none"}),
        ("claude-ai", {"chat_messages": [{"sender": "human", "body": "1"}]}),
        ("claude-ai", {"chat_messages": [{"uuid": "x", "sender": "human", "text": "1"}] * 2}),
    ],
)
def test_a_bad_conversation_costs_only_itself_and_is_named(service, fault, tmp_path):
    mount, listed = tmp_path / "mount", chats(service, ["a", "broken", "c"])
    hp.hydrate(save(tmp_path / "old.json", {"": listed}, 1), mount)
    listed[1] |= fault
    new = save(tmp_path / "new", {"conversations.json": [*listed, chat(service, "d")]})
    (problem,) = hp.hydrate(new, mount).problems
    assert problem.where == "conversations.json, item 2" and "broken" in problem.message
    assert (threads(new), threads(mount)) == ("acd", "abrokencd")


@both
def test_a_cut_file_loads_what_is_before_the_cut_and_removes_nothing(service, tmp_path):
    mount = tmp_path / "mount"
    hp.hydrate(save(tmp_path / "old.json", {"": chats(service, "abc")}, 1), mount)
    cut = save(tmp_path / "cut.json", {"": json.dumps(chats(service, "zabc")).encode()[:-20]})
    (problem,) = hp.hydrate(cut, mount).problems
    assert "cut short" in problem.message and threads(mount) == "abcz"


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("a.zip", {"conversations.json": [{"turns": []}], "user.json": {}}, "field `mapping`"),
        ("a.zip", {"conversations.json": {"chats": []}, "users.json": []}, "field `uuid`"),
        ("a.zip", {"conversations.json": [], "user.json": {}}, "holds no records"),
        ("a.zip", {"memories.json": [{"facts": ["x"]}], "users.json": []}, "not known: facts"),
        ("a", {"conversations.json": "[]".encode("utf-16"), "user.json": {}}, "UTF-16"),
        ("a.json", manifest("claude-ai", "memories-000"), "download the files"),
        ("a", manifest("claude-ai", "memories-000"), "download the files"),
        ("a", {f"{n}/conversations.json": chats("chatgpt", n) for n in "xy"}, "two exports"),
    ],
)
def test_what_cannot_be_read_is_a_clear_error(name, files, message, tmp_path):
    result = run("import", save(tmp_path / name, files), expect=2)
    assert message.encode() in result.stderr
    assert not result.stdout and LINK.encode() not in result.stderr


@both
@pytest.mark.parametrize("place", ["conversations.json", "attachments/conversations.json"])
def test_an_export_among_notes_does_not_hide_them(service, place, tmp_path):
    vault = save(tmp_path / "vault", {"notes/kiln.md": b"Fire slowly.", place: chats(service, "a")})
    assert hp.inspect(vault).format == "wiki"


def test_other_files_with_an_exports_names_do_not_hide_notes(tmp_path):
    files = {"projects.json": [], "users.json": [], "kiln.md": b"Fire slowly."}
    assert hp.inspect(save(tmp_path / "vault", files)).format == "wiki"


@pytest.mark.parametrize("name", ["projects", "memories", "conversations-2026"])
def test_the_name_of_the_exports_folder_means_nothing(name, tmp_path):
    records, report = read(shutil.copytree(SAMPLES / "claude-ai", tmp_path / name))
    assert (records, report.problems, report.warnings) == (read(SAMPLES / "claude-ai")[0], [], [])


@both
@given(data=st.data())
def test_any_tree_has_one_live_branch_numbered_from_one(service, data, tmp_path_factory):
    size = data.draw(st.integers(1, 12))
    parents = [data.draw(st.integers(-1, number - 1)) for number in range(size)]
    one = chat(service, "a", *map(str, range(size)))
    for number, parent in enumerate(parents):
        if service == "chatgpt":
            one["mapping"][f"m{number}"]["parent"] = f"m{parent}"
        else:
            one["chat_messages"][number]["parent_message_uuid"] = f"m{parent}"
    branch = [size - 1]
    while parents[branch[0]] >= 0:
        branch.insert(0, parents[branch[0]])
    records, _ = read(save(tmp_path_factory.mktemp("tree") / "a.json", {"": [one]}))
    assert len(records) == size
    assert shown(records) == [(at, "user", str(number)) for at, number in enumerate(branch, 1)]


ACCOUNT = {"user.json": {"email": "rosa@example.com"}, "chat.html": b"<p>", "file-a.md": b"diary"}


@pytest.mark.parametrize("name", ["a.zip", "a"])
@pytest.mark.parametrize(
    "files",
    [
        {"memories.json": [{"account_uuid": "u", "memory": "asthma"}]},
        {"memories/u.json": {"account_uuid": "u", "entries": [{"content": "asthma"}]}},
        {"conversations.json": [{"conversation_id": "c", "role": "user", "content": "asthma"}]},
        {"chats.json": [{"text": "asthma"}], **ACCOUNT},
    ],
)
def test_an_unknown_layout_is_never_the_teams_data(files, name, tmp_path):
    path = save(tmp_path / name, files)
    is_lone = len(files) == 1 and path.is_dir()
    with pytest.raises(hp.UsageError, match="layout"):
        hp.inspect(path / next(iter(files)) if is_lone else path)


def test_a_table_with_an_exports_name_is_a_table(tmp_path):
    path = save(tmp_path / "memories.json", {"": [{"memory": "Fire slowly."}]})
    assert hp.inspect(path).format == "json"


@pytest.mark.parametrize(
    "files",
    [
        {"conversations.json": chats("chatgpt", "a"), **ACCOUNT},
        {"chats.json": [], **ACCOUNT},
        {"a.zip": zipped({"conversations.json": [], **ACCOUNT})},
        {"memories-000.zip": zipped({"memories/u.json": {}})},
        manifest("claude-ai", "memories-000"),
    ],
)
def test_a_note_does_not_make_an_export_a_wiki(files, tmp_path):
    root = save(tmp_path / "a", {"todo.md": b"Read it."} | {f"x/{k}": v for k, v in files.items()})
    with pytest.raises(hp.UsageError, match="chat service's export"):
        hp.inspect(root)
    assert hp.inspect(root, exclude=["x/"]).records == 1
    shared = [r.source_uri for r in hp.read(root, format="wiki") if audience_of(r) != "private"]
    assert shared == ["todo.md"]


@both
def test_a_file_of_chats_in_a_wiki_is_private_and_returns(service, tmp_path):
    root = save(tmp_path / "a", {"a.md": b"[chats](b.json)", "b.json": chats(service, "a")})
    assert [record.source_uri for record in hp.read(root, audience="team")] == ["a.md"]
    hp.export(root, "wiki", tmp_path / "out/a", audience="private")
    assert read_tree(root).items() <= read_tree(tmp_path / "out/a").items()


def test_a_page_beside_an_export_is_named(tmp_path):
    files = {"conversations.json": chats("chatgpt", "a"), "notes.md": b"Mine.", **ACCOUNT}
    report = hp.inspect(save(tmp_path / "a", files))
    assert (report.format, [one.where for one in report.warnings]) == ("chatgpt", ["notes.md"])


@both
def test_a_stream_only_adds_and_an_open_file_keeps_its_age(service, tmp_path):
    mount, old = tmp_path / "mount", save(tmp_path / "old.json", {"": chats(service, "abce")}, 9)
    hp.hydrate(save(tmp_path / "new.json", {"": chats(service, "abcd")}, 5), mount)
    with old.open("rb") as file:
        assert codes(hp.hydrate(file, mount).problems) == ["older-copy"]
    run("hydrate", "-", "--mount", mount, stdin=old.read_bytes())
    assert hp.hydrate(io.BytesIO(old.read_bytes()), mount).removed == 0
    assert hp.inspect(mount).records == 5
    assert hp.hydrate(save(tmp_path / "new.json", {"": chats(service, "abcd")}, 1), mount).removed


def test_memories_with_no_account_stay_apart(tmp_path):
    one, two = ({"conversations_memory": name} for name in "ab")
    for files in {"memories/a.json": one, "memories/b.json": two}, {"memories.json": [one, two]}:
        records = list(hp.read(save(tmp_path / str(len(files)), files)))
        assert len({record.id for record in records}) == 2
