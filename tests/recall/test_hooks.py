import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from hypothesis import given, strategies as st
from support import read_tree, run, run_json, sql, write_tree

from hotmem_pack import UsageError, install_hook, remove_hook
from hotmem_pack.agents.session_start import reply

CLAUDE = ".claude/settings.local.json"
THEIRS = {"matcher": "startup", "hooks": [{"type": "command", "command": "echo 'é"}]}
OTHERS = {"model": "x", "hooks": {"SessionStart": [THEIRS], "Stop": [THEIRS]}, "n": 1.50}


@pytest.fixture
def mount(mount_of, page):
    pages = [page(f"p{n}", f"Oak 树 {n}. " * 60) for n in range(30)]
    return mount_of(*pages, page("diary", "A secret.", audience="private"))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def delivered(output):
    answer = json.loads(output)
    text = answer["hookSpecificOutput"]["additionalContext"]
    assert answer == {
        "hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}
    }
    return text


@pytest.mark.parametrize(("provider", "file"), [("claude", CLAUDE), ("codex", ".codex/hooks.json")])
def test_the_installed_command_delivers_a_packet(mount, project, provider, file):
    odd = mount.rename(mount.with_name('it\'s a "brain" $(touch x) `y` ; é'))
    write_tree(project, {"typer.py": "raise SystemExit(9)"})
    run(
        "hook",
        "install",
        "--provider",
        provider,
        "-m",
        odd.name,
        "--project",
        project,
        cwd=odd.parent,
    )
    settings = json.loads((project / file).read_text())
    command = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    handler = {"type": "command", "command": command, "timeout": 10}
    group = {"matcher": "startup|resume|clear|compact", "hooks": [handler]}
    assert settings == {"hooks": {"SessionStart": [group]}}

    # Its stdin stays open: the hook must not wait for it.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, shell=True, cwd=project, **pipes) as hook:
        assert hook.wait(60) == 0
        text = delivered(hook.stdout.read())
    assert 6000 < len(text.encode()) < 8000
    assert "Oak 树" in text and "secret" not in text and "Held back: 1 private" in text
    assert run_json("hook", "remove", "--provider", provider, "--project", project)["changed"]
    assert list(read_tree(project)) == ["typer.py"]


@pytest.mark.parametrize(
    "before",
    [
        json.dumps(OTHERS),
        json.dumps(OTHERS, indent=2, ensure_ascii=False) + "\n",
        "\ufeff" + json.dumps(OTHERS, indent="\t").replace("\n", "\r\n"),
        "{}",
        '{"hooks": {}}',
        '{"hooks": {"SessionStart": []}, "big": 1e400}',
        '{"hooks": {"SessionStart": [null, {"hooks": 1}, {"hooks": [3, {"command": 4}]}]}}',
        '{\n  "hooks": {\n    "Stop": []\n  }\n}\n',
    ],
)
def test_installing_is_idempotent_and_removing_restores_every_byte(mount, project, before):
    file = write_tree(project, {CLAUDE: before}) / CLAUDE
    file.chmod(0o640)
    assert install_hook("claude", mount, project=project).changed
    installed = file.read_bytes()
    assert not install_hook("claude", mount, project=project).changed
    assert file.read_bytes() == installed
    theirs = json.loads(before.encode()).get("hooks", {}).get("SessionStart", [])
    assert json.loads(installed)["hooks"]["SessionStart"][:-1] == theirs
    assert remove_hook("claude", project=project).changed
    assert not remove_hook("claude", project=project).changed
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before.encode(), 0o640)


def test_any_settings_come_back_or_are_refused_untouched(mount, project):
    keys = st.sampled_from(["hooks", "SessionStart", "command", '}", ]'])
    values = st.recursive(
        st.none() | st.integers() | keys,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    )
    shaped = st.lists(values).map(lambda groups: {"hooks": {"SessionStart": groups}})

    @given(values | shaped, st.sampled_from([None, 0, 4]))
    def check(value, indent):
        before = json.dumps(value, indent=indent)
        write_tree(project, {CLAUDE: before})
        try:
            install_hook("claude", mount, project=project)
        except UsageError as error:
            assert "mend it" in str(error)
        else:
            assert remove_hook("claude", project=project).changed
        assert (project / CLAUDE).read_text() == before

    check()


def test_a_new_install_replaces_ours_and_spares_a_handler_put_beside_it(mount, project):
    install_hook("claude", mount, project=project)
    settings = json.loads((project / CLAUDE).read_text())
    settings["hooks"]["SessionStart"][0]["hooks"] += THEIRS["hooks"]
    write_tree(project, {CLAUDE: json.dumps(settings, indent=2)})
    report = install_hook("claude", mount, project=project, audience="private")
    groups = json.loads((project / CLAUDE).read_text())["hooks"]["SessionStart"]
    commands = [[handler["command"] for handler in group["hooks"]] for group in groups]
    assert commands == [["echo 'é"], [report.command]]


def test_a_linked_settings_file_stays_linked(mount, project, tmp_path):
    real = write_tree(tmp_path, {"dotfiles.json": "{}"}) / "dotfiles.json"
    (project / ".claude").mkdir()
    (project / CLAUDE).symlink_to(real)
    install_hook("claude", mount, project=project)
    assert (project / CLAUDE).is_symlink() and "SessionStart" in real.read_text()


def test_bad_usage_changes_nothing(mount, project):
    write_tree(project, {CLAUDE: '{"a": 1,}'})
    before = read_tree(project)
    for provider, folder, cause in [
        ("claude", mount, b"not valid JSON"),
        ("codex", project, b"not a mount"),
        ("vim", mount, b"claude or codex"),
    ]:
        command = ["hook", "install", "--provider", provider, "-m", folder, "--project", project]
        assert cause in run(*command, expect=2).stderr
    assert read_tree(project) == before


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda mount: (mount / "hotmem.sqlite").write_bytes(b"junk" * 999),
        lambda mount: (mount / "hotmem.sqlite").write_bytes(b""),
        lambda mount: (file := mount / "hotmem.sqlite").write_bytes(file.read_bytes()[:40_000]),
        lambda mount: sql(mount, "UPDATE pack_meta SET value = 99 WHERE key = 'version'"),
    ],
)
def test_a_missing_or_damaged_mount_gives_one_line_and_no_packet(mount, damage):
    damage(mount)
    text = delivered(run("hook", "run", "--mount", mount, "--of-a-later-release").stdout)
    assert text.startswith("hotmem-pack has no memory packet: ") and "\n" not in text


def test_a_mount_that_does_not_answer_is_given_up(mount):
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as holder:
        holder.executescript("PRAGMA journal_mode=DELETE; BEGIN EXCLUSIVE")
        answer = reply(str(mount), "team", deadline=0.05)
    assert "did not answer" in delivered(json.dumps(answer))
