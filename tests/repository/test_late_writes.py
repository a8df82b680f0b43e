"""A program that has a file open while it is replaced loses nothing."""

import pytest
from support import read_tree, write_tree

from hotmem_pack.repository.late_writes import keeping_late_writes


@pytest.mark.parametrize(
    ("mode", "is_removed", "texts"),
    [
        ("a", False, [b"merged\nlate\n"]),
        ("r+", False, [b"late\n", b"merged\n"]),
        ("a", True, [b"old\nlate\n"]),
    ],
)
def test_a_write_to_the_replaced_file_is_kept(tmp_path, mode, is_removed, texts):
    path = write_tree(tmp_path, {"MEMORY.md": "old\n"}) / "MEMORY.md"
    with path.open(mode) as agent, keeping_late_writes([path]):
        path.unlink()
        if not is_removed:
            path.write_text("merged\n")
        agent.write("late\n")
        agent.flush()
    assert sorted(read_tree(tmp_path).values()) == texts
