"""The file rules: what is read, and what is never replaced."""

import io
import os
import shutil
import struct
import tarfile
import zipfile
import zlib

import pytest
from support import SAMPLES, fact, page, read_tree, run, run_json, write_jsonl, write_tree

import hotmem_pack as hp


def paths(source, **options):
    report = hp.Report()
    return [record.source_uri for record in hp.read(source, report=report, **options)], report


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("has_top_folder", [True, False])
def test_an_archive_reads_as_its_folder(kind, has_top_folder, tmp_path):
    where = (SAMPLES, "okf") if has_top_folder else (SAMPLES / "okf", ".")
    archive = shutil.make_archive(
        tmp_path / ("download" if has_top_folder else "okf"), kind, *where
    )
    assert run("import", archive).stdout == run("import", SAMPLES / "okf").stdout


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_cut_archive_is_refused(kind, tmp_path):
    archive = shutil.make_archive(tmp_path / "okf", kind, SAMPLES, "okf")
    with tarfile.open(shutil.make_archive(tmp_path / "plain", "tar", SAMPLES, "okf")) as plain:
        between_members = plain.getmembers()[5].offset
    os.truncate(archive, between_members if kind == "tar" else os.path.getsize(archive) - 6)
    run("import", archive, expect=3)


def test_archive_members_cannot_leave_the_root(tmp_path):
    outside = write_tree(tmp_path / "outside", {"secret.md": "secret"})
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("brain/link.md")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside / "secret.md")
        archive.addfile(link)
        for name in ("brain/a.md", "../escape.md", str(outside / "absolute.md")):
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(b"x"))
    read, report = paths(tmp_path / "a.tar")
    assert (read, report.invalid) == (["a.md"], 3)
    assert list(read_tree(outside)) == ["secret.md"]


def test_a_zip_from_a_mac_has_no_extra_records(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("brain/cafe\u0301.md", page("A"))
        archive.writestr("__MACOSX/brain/._cafe.md", "junk")
    assert [record.identifier for record in hp.read(tmp_path / "a.zip")] == ["brain/caf\xe9.md"]


def test_what_is_left_out_is_counted_and_can_be_asked_for(tmp_path):
    names = ["a.md", "b.md", ".hidden/c.md", "node_modules/d.md", "drafts/e.md", ".git/config"]
    files = dict.fromkeys(names, page("text")) | {".gitignore": "\ufeffdrafts/\r\n"}
    root = write_tree(tmp_path / ".okf", files)
    read, report = paths(root)
    assert (read, report.left_out) == (["a.md", "b.md"], 5)
    read, _ = paths(root, include=[".*", "drafts/"], exclude=["b.md"])
    assert sorted(read) == [".gitignore", ".hidden/c.md", "a.md", "drafts/e.md"]


def test_links_are_read_only_inside_the_root(tmp_path):
    root = write_tree(tmp_path / "brain", {"notes.md": page("mine")})
    write_tree(tmp_path / "brain-other", {"secret.md": page("secret")})
    (root / "MEMORY.md").symlink_to("notes.md")
    (root / "out.md").symlink_to("../brain-other/secret.md")
    (root / "folder").symlink_to("../brain-other")
    (root / "loop").symlink_to(".")
    os.mkfifo(root / "pipe.md")
    read, report = paths(root, format="okf")
    assert read == ["MEMORY.md", "notes.md"]
    assert sorted(problem.where for problem in report.problems) == ["folder", "out.md", "pipe.md"]


def test_a_mistake_touches_nothing(tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A")})
    write_tree(tmp_path, {"notes.txt": "mine", "full/file": "mine", "empty.jsonl": ""})
    records = write_jsonl(tmp_path / "a.jsonl", [fact("a")])
    hp.pack(brain, tmp_path / "good.hmpack")
    hp.clone(brain, tmp_path / "mount")
    (tmp_path / "hollow").mkdir()
    before = read_tree(tmp_path)
    for command in [
        "pack brian -o good.hmpack",
        "pack hollow -o good.hmpack",
        "pack empty.jsonl -o good.hmpack",
        "pack notes.txt --from jsonl -o good.hmpack",
        "pack brain -o brain --force",
        "pack brain -o brain/a.md --force",
        "pack brain -o notes.txt",
        "pack brain -o a.jsonl",
        "pack good.hmpack -o good.hmpack --force",
        "pack brain --since good.hmpack -o good.hmpack",
        "pack mount -o mount/hotmem.sqlite --force",
        "import a.jsonl -o a.jsonl --force",
        "import brain -o good.hmpack",
        "import brain --from okff",
        "export brain --to okf -o brain --force",
        "export brain --to okf -o . --force",
        "export brain --to okf -o full",
        "export brain --to mount -o new",
        "hydrate brain -m full",
        "hydrate brain -m notes.txt --force",
        "hydrate mount -m mount",
        "hydrate brain -m mount --keep --mirror",
        "clone brain full",
        "clone brain/ brain --force",
        "search oak -m full",
        "history -m nowhere",
        "verify a.jsonl",
    ]:
        assert run(*command.split(), cwd=tmp_path, expect=2).stderr.startswith(b"hotmem-pack: ")
        assert read_tree(tmp_path) == before, command
    assert run_json("pack", records, "-o", tmp_path / "notes.txt", "--force")["records"] == 1


def test_output_inside_the_source_is_not_read_as_part_of_it(tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A")})
    for _ in range(2):
        assert run_json("pack", ".", "-o", "a.hmpack", cwd=brain)["records"] == 1
    (brain / "a.hmpack").unlink()
    assert [hp.hydrate(brain, brain / "mount").loaded for _ in range(2)] == [1, 0]


def test_an_existing_empty_folder_is_filled(tmp_path):
    (tmp_path / "mount").mkdir()
    run("clone", SAMPLES / "okf", ".", cwd=tmp_path / "mount")
    assert sorted(os.listdir(tmp_path / "mount")) == [
        "attachments",
        "hotmem.sqlite",
        "manifest.json",
        "swap.jsonl",
    ]


def test_users_text_cannot_drive_the_terminal(tmp_path):
    name = "[bold]\x1b]0;x\x07\x9b"
    old = write_jsonl(tmp_path / "old.jsonl", [fact("a")])
    new = write_jsonl(tmp_path / "new.jsonl", [fact(name, namespace=name), fact(name, "again")])
    for command in (["inspect", new], ["diff", old, new], ["inspect", new, "--json"]):
        result = run(*command, expect=1)
        shown = (result.stdout + result.stderr).decode()
        assert "[bold]" in shown
        assert not set("\x1b\x07\x9b") & set(shown)


def test_an_asset_that_only_private_pages_show_is_private(tmp_path):
    files = {
        "diary.md": page("![scan](a-scan.png) ![logo](logo.png)", audience="private"),
        "home.md": page("![logo](logo.png)"),
        **{name: name.encode() for name in ("a-scan.png", "logo.png", "unused.png")},
    }
    brain = write_tree(tmp_path / "brain", files)
    assert paths(brain, audience="team")[0] == ["home.md", "logo.png"]
    hp.export(brain, "okf", tmp_path / "back", audience="private")
    assert read_tree(tmp_path / "back") == read_tree(brain)


@pytest.mark.parametrize(
    ("format", "command"), [("hmpack", b"pack SOURCE"), ("mount", b"hydrate SOURCE")]
)
def test_export_names_the_command_that_writes_our_own_formats(format, command, tmp_path):
    assert (
        command in run("export", SAMPLES / "okf", "--to", format, "-o", tmp_path, expect=2).stderr
    )


def test_a_database_whose_schema_is_not_utf8_is_called_damaged(tmp_path):
    whole = (SAMPLES / "mem0/history.db").read_bytes()
    (tmp_path / "history.db").write_bytes(whole.replace(b"CREATE TABLE", b"CREATE TA\xffLE"))
    with pytest.raises(hp.RefusedError, match="damaged"):
        list(hp.read(tmp_path / "history.db"))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def notion_parts(digit, *parts, is_wrapped=False):
    export = f"{digit * 8}-1111-2222-3333-444444444444"
    top = f"Export-{export}/" * is_wrapped
    return {
        f"ExportBlock-{export}-Part-{number}.zip": zipped({top + k: v for k, v in files.items()})
        for number, files in enumerate(parts, 1)
    }


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_notions_parts_are_one_folder_with_the_same_ids_in_every_export(is_wrapped, tmp_path):
    first = {"Studio/Kiln.md": "[Glaze](Glaze.md) [plans](plans.zip)"}
    second = {"Studio/Glaze.md": "Ash", "Studio/plans.zip": zipped({"inner.md": "text"})}
    expected = list(hp.read(write_tree(tmp_path / "notion", first | second)))
    assert len(expected) == 3
    write_tree(tmp_path, {"a.zip": zipped(notion_parts("a", first, second, is_wrapped=is_wrapped))})
    write_tree(tmp_path / "b", notion_parts("b", first | second, is_wrapped=is_wrapped))
    assert list(hp.read(tmp_path / "a.zip")) == list(hp.read(tmp_path / "b")) == expected


def test_a_missing_part_removes_nothing(tmp_path):
    parts = notion_parts("a", *({f"{name}.md": name} for name in "abc"))
    hp.hydrate(write_tree(tmp_path / "parts", parts), tmp_path / "mount")
    (tmp_path / "parts" / list(parts)[1]).unlink()
    report = hp.hydrate(tmp_path / "parts", tmp_path / "mount")
    assert (report.removed, report.problems[0].message) == (0, "part 2 is missing")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"notes.zip": zipped({"top/a.md": "A"})}, ["top/a.md"]),
        ({f"{n}.zip": zipped({"a.md": n}) for n in "xy"}, ["outer/x/a.md", "outer/y/a.md"]),
        ({"a.md": "A", "Part-1.zip": zipped({"b.md": "B"})}, ["outer/Part-1.zip", "outer/a.md"]),
    ],
)
def test_zips_in_a_zip_are_unpacked_only_if_it_has_nothing_else(files, expected, tmp_path):
    write_tree(tmp_path, {"outer.zip": zipped(files)})
    assert sorted(one.identifier for one in hp.read(tmp_path / "outer.zip")) == expected


def test_limits_hold_across_zips_in_zips(tmp_path):
    large = zipped({"a.md": bytes(40 << 20)})
    deep = zipped({"a.md": "A"})
    for _ in range(4):
        deep = zipped({"a.zip": deep})
    write_tree(tmp_path, {"wide.zip": zipped({"a.zip": large, "b.zip": large}), "deep.zip": deep})
    assert b"times its size" in run("import", tmp_path / "wide.zip", expect=3).stderr
    assert b"levels deep" in run("import", tmp_path / "deep.zip", expect=3).stderr


def legacy_zip(path, name, extra=b"", system=0):
    """With one member, whose name is these bytes and has no flag."""
    info = zipfile.ZipInfo("x" * len(name))
    info.extra, info.create_system = extra, system
    path.write_bytes(zipped({info: "text"}).replace(b"x" * len(name), name))
    return path


def unicode_path(written, name):
    data = struct.pack("<BI", 1, zlib.crc32(written)) + name.encode()
    return struct.pack("<HH", 0x7075, len(data)) + data


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("窑炉.md", "gbk"),
        ("笔记.md", "gbk"),
        ("表.md", "shift_jis"),
        ("печь.md", "cp866"),
        ("crème.md", "cp437"),
    ],
)
def test_a_zips_names_in_a_legacy_encoding(name, encoding, tmp_path):
    written, path = name.encode(encoding), tmp_path / "a.zip"
    assert paths(legacy_zip(path, written, unicode_path(written, name)))[0] == [name]
    for extra in (b"", unicode_path(b"renamed since", name)):
        with pytest.raises(hp.UsageError, match="encoding that it does not state"):
            paths(legacy_zip(path, written, extra))


@pytest.mark.parametrize("name", ["crème.md", "ação.md", "20°C.md", "дом.md", "窑炉.md"])
def test_a_zips_names_in_utf8_with_no_flag(name, tmp_path):
    read, report = paths(legacy_zip(tmp_path / "a.zip", name.encode(), system=3))
    assert (read, report.warnings) == ([name], [])


def test_a_name_that_could_be_gbk_or_utf8_gets_a_warning(tmp_path):
    _, report = paths(legacy_zip(tmp_path / "a.zip", "猫.md".encode("gbk")))
    assert [warning.code for warning in report.warnings] == ["name-encoding"]
