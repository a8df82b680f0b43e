"""The names of a zip's members. One that is not in UTF-8 is refused, never guessed."""

import re
import struct
import unicodedata
import zlib
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..report import Notice

if TYPE_CHECKING:
    from zipfile import ZipInfo

_UTF8_FLAG = 0x800
_UNICODE_PATH = 0x7075


def member_names(members: list["ZipInfo"], shown: str, warnings: list[Notice]) -> list[str]:
    names, unstated = [], []
    for info in members:
        if (name := _stated_name(info)) is None:
            written = info.orig_filename.encode("cp437").partition(b"\0")[0]
            try:
                name = written.decode()  # macOS and Info-ZIP write UTF-8 without saying so.
            except UnicodeDecodeError:
                raise _refusal(shown, written) from None
            if not name.isascii():
                unstated.append(name)
        names.append(name)
    if unstated and _could_be_gbk("/".join(unstated)):
        if garbled := next(filter(_mixes_scripts, unstated), None):
            raise _refusal(shown, garbled.encode())
        if members[0].create_system == 0:  # Windows, where UTF-8 usually comes with its flag.
            message = "the zip does not say how its names are encoded; they are read as UTF-8"
            warnings.append(Notice(f"{shown}:{unstated[0]}", "name-encoding", message))
    return names


def _stated_name(info: "ZipInfo") -> str | None:
    if info.flag_bits & _UTF8_FLAG:
        return info.filename
    # The field's checksum shows that the member has not been renamed since.
    opening = struct.pack("<BI", 1, zlib.crc32(info.orig_filename.encode("cp437")))
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and size > len(opening) and extra.startswith(opening, 4):
            return extra[4 + len(opening) : 4 + size].partition(b"\0")[0].decode()
        extra = extra[4 + size :]
    return None


def _could_be_gbk(text: str) -> bool:
    """Some 900 common Chinese characters have the bytes of a two-byte character of UTF-8."""
    return max(text) <= "\u07ff" and "\ufffd" not in text.encode().decode("gb2312", "replace")


def _mixes_scripts(name: str) -> bool:
    for run in re.findall(r"[^\0-\x7f]{2,}", name):
        scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in run}
        if len(scripts) > 1:
            return True
    return False


def _refusal(shown: str, name: bytes) -> UsageError:
    return UsageError(
        f"{shown} has names that are not UTF-8, in an encoding that it does not state, such as "
        f"GBK, Shift JIS or CP437: {str(name)[1:]}. Unpack it with that encoding, as in "
        "`unzip -O GBK`, and name the folder"
    )
