"""What a refresh keeps of each file, to tell whether other files have changed its record."""

from msgspec import Struct

# Of a page that carries a record: whether it has moved, its path, the id, the attachment's name.
Carrier = tuple[bool, str, str, str]


class Shown(Struct, array_like=True, gc=False):
    """The assets that a page shows."""

    is_private: bool
    linked: list[str]
    named: list[str] | None = None  # In its text, once that has been searched.


class Notes(Struct, array_like=True, gc=False):
    # From the start of the file.
    path_id: str
    is_scanned: bool = False  # Whether it is a page, and that could be read.
    carrier: Carrier | None = None
    is_generated: bool = False  # Whether it is an unedited index of ours.
    name_lines: bytes | None = None
    names: tuple[list[str], str] | None = None  # Its aliases and title, once they are needed.
    # From its record.
    role: str = ""
    is_carried: bool = False
    targets: bytes = b""  # What was asked of the linker, and a hash of its answers.
    links: bytes = b""
    shown: Shown | None = None
    is_private_asset: bool | None = None  # None if its pages were not asked.
