"""Ignore files leave out what the real git does."""

import os
import random
import subprocess

import peers
import pytest
from support import texts_of, write_tree

FOLDERS = ["", "a/", "b/", "a/b/", "a/a/", "b/[x] y/", "a/b/c/"]
NAMES = ["x.md", "y.md", "b.md", "c.tmp", "#d.md", "!e.md"]
PATTERNS = [
    *("x.md", "/x.md", "*.tmp", "*", "*/", "b", "b/", "/b", "a/b", "a/*", "a/**", "**/b", "**/b/*"),
    *("a/**/y.md", "*/x.md", "[xy].md", "[!x].md", "?.md", "\\#d.md", "\\!e.md", "c/", "y.md  "),
    *("wiki/a", "wiki/*/y.md", "\\[x\\] y/", "**/a/**/", "# x.md", "b*", "**"),
]


@pytest.mark.parametrize("seed", range(150))
def test_we_read_what_git_would_add(seed, tmp_path):
    rng = random.Random(seed)
    write_tree(tmp_path / "wiki", {folder + name: "Text" for folder in FOLDERS for name in NAMES})
    environment = os.environ | {
        "HOME": str(tmp_path),
        "GIT_CONFIG_NOSYSTEM": "1",
        "XDG_CONFIG_HOME": "",
    }

    def git(*arguments):
        command = [peers.debian_peer("git", "git"), *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    git("init", "-q")
    places = [".gitignore", ".git/info/exclude", *(f"wiki/{one}.gitignore" for one in FOLDERS)]
    for place in rng.sample(places, 4):
        lines = [rng.choice(["", "", "!"]) + line for line in rng.sample(PATTERNS, 3)]
        write_tree(tmp_path, {place: rng.choice(["\n", "\r\n"]).join(lines)})
    if git("check-ignore", "wiki").returncode == 0:  # Then the parents' rules are dropped.
        with_parents = texts_of(tmp_path / "wiki", format="wiki", include=["/x.md"])
        write_tree(tmp_path, dict.fromkeys(places[:2], ""))
        assert with_parents == texts_of(tmp_path / "wiki", format="wiki", include=["/x.md"])
    listed = git("ls-files", "-z", "--others", "--exclude-standard", "wiki").stdout.split("\0")
    wanted = {path[5:] for path in listed if path and not path.endswith(".gitignore")}
    assert set(texts_of(tmp_path / "wiki", format="wiki", include=["/x.md"])) == wanted | {"x.md"}
