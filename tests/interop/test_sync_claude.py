"""Memory travels by `sync` between two homes of the real Claude Code."""

import pytest
from checkouts import checkout, claude_memory
from coding_agents import first_prompt
from machines import machines
from support import write_tree


@pytest.mark.parametrize("is_opened", [False, True])
def test_memory_reaches_another_path_and_comes_back_edited(tmp_path, is_opened):
    a, b = machines(tmp_path)
    first, second = checkout(a.root / "src/app"), checkout(b.root / "work/My_App.v2")
    unrelated = checkout(b.root / "app", "git@example.org:team/other.git")
    own, other = claude_memory(a, first), claude_memory(b, second)
    # The program itself says where it is to write.
    assert str(own) in first_prompt("claude-memory", a.root, first)
    write_tree(own, {"MEMORY.md": "- Rosa grows quinces\n"})
    write_tree(a.root / ".claude", {"CLAUDE.md": "Answer in Frisian.\n"})
    a.run("sync", "--repo", a.repo)
    if is_opened:
        assert "quinces" not in first_prompt("claude-memory", b.root, second)
        b.run("sync", "--repo", b.repo)
    else:
        b.run("sync", b.root / ".claude", "--repo", b.repo, "--project", second)
    prompt = first_prompt("claude-memory", b.root, second)
    assert all(text in prompt for text in ("Rosa grows quinces", "in Frisian", str(other)))
    assert "quinces" not in first_prompt("claude-memory", b.root, unrelated)

    write_tree(other, {"MEMORY.md": "- Rosa grows medlars\n- Bram keeps bees\n"})
    for machine in b, a:
        machine.run("sync", "--repo", a.repo)
    prompt = first_prompt("claude-memory", a.root, first)
    assert "grows medlars" in prompt and "keeps bees" in prompt and "quinces" not in prompt
