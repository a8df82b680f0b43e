"""Records as entries, added to those that a Hermes home already has."""

from contextlib import ExitStack
from pathlib import Path

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record, read_native

from .detection import is_hermes_memories
from .hermes_entries import SEPARATOR, as_entry, entries, joined, normalized
from .homes import adding_to_home, checked_path, hermes_lock, home_of

# Not lost for an entry that came from a home, since reading derives them again.
_KEPT_FOR_OWN = (
    *("fact_text", "id", "identifier", "namespace", "source_uri", "source_format"),
    *(f"pack.{key}" for key in ("format", "origin", "role", "kind", "audience", "native")),
)
_KEPT_FOR_ASSET = ("attachment", "byte_length", "byte_offset", "memory_type", "source_checksum")


class _Layout(msgspec.Struct):
    """`native` of an entry. `as_written` has its slices of a file that is not in Hermes's form."""

    position: int = 0
    as_written: list[tuple[int, str]] = []


def write(export: Export) -> None:
    home = home_of(export)
    folder = "" if is_hermes_memories(home) else "memories/"
    memory = _MemoryFile(export, f"{folder}MEMORY.md", "memory_char_limit", 2200)
    user = _MemoryFile(export, f"{folder}USER.md", "user_char_limit", 1375)
    for record in export.records():
        is_about_user = record.pack.get("kind") == "user" or record.identifier == "hermes:user"
        (user if is_about_user else memory).add(record)
    with ExitStack() as locks, adding_to_home(export, home) as update:
        for file in (memory, user):
            if file.own or file.others or file.asset:
                place = checked_path(home, file.path)
                locks.enter_context(hermes_lock(place))
                update.allow(file.path)
                file.write(place, update.staged / file.path)
            file.report_overflow()


class _MemoryFile:
    def __init__(self, export: Export, path: str, setting: str, default_limit: int) -> None:
        self.export, self.path, self.setting = export, path, setting
        given = export.settings.get(setting, str(default_limit))
        if not (given.isdecimal() and len(given) < 10):
            raise UsageError(f"{setting} must be a number of characters, not {given!r}")
        self.limit = int(given)
        self.own: list[Record] = []  # Entries that came from a Hermes home.
        self.others: list[Record] = []
        self.asset: Record | None = None
        self.overflow = 0

    def add(self, record: Record) -> None:
        is_own = record.pack.get("format") == "hermes"
        if record.memory_type == "file":
            if is_own and not self.asset and self.export.attachment(record):
                self.asset = record
            else:
                self.export.withhold("attachment")
        elif not (entry := as_entry(_text(record))):
            self.export.withhold("empty")
        elif is_own:
            self.own.append(record)
        elif len(entry) > self.limit:
            self._withhold_for_size(1)
        else:
            self.others.append(record)
            if len(self.others) > 4 * self.limit:
                self._trim_candidates()

    def _trim_candidates(self) -> None:
        """Drop the least important records, to bound memory. More stay than can ever fit."""
        self.others.sort(key=_rank)
        self._withhold_for_size(len(self.others[self.limit :]))
        del self.others[self.limit :]

    def _withhold_for_size(self, count: int) -> None:
        self.overflow += count
        for _ in range(count):
            self.export.withhold("size-limit")

    def write(self, place: Path, new: Path) -> None:
        self.own.sort(key=lambda record: (record.pack.get("origin", ""), _layout(record).position))
        self._trim_candidates()
        if self.asset and not (place.exists() or self.own or self.others):
            return self._write_asset(self.asset, new)
        if self.asset:
            self.export.withhold("attachment")
        if text := self._merged(entries(_read(place))):
            new.parent.mkdir(exist_ok=True)
            new.write_bytes(text.encode())

    def _write_asset(self, record: Record, new: Path) -> None:
        new.parent.mkdir(exist_ok=True)
        with new.open("wb") as file:
            if attachment := self.export.attachment(record):
                attachment.copy_to(file.write)
        self.export.lose_all_but(record, (*_KEPT_FOR_OWN, *_KEPT_FOR_ASSET, "fact_summary"))

    def _merged(self, present: list[str]) -> str | None:
        """The file's new text, or None if it gains nothing."""
        # A file from a single home is restored whole: its config.yaml may have a higher limit.
        is_restore = (
            not present
            and len({record.pack.get("origin") for record in self.own}) == 1
            and self.setting not in self.export.settings
        )
        kept = dict.fromkeys(map(as_entry, present))
        size, before = len(joined(kept)), len(kept)
        for index, record in enumerate([*self.own, *self.others]):
            entry, is_own = as_entry(_text(record)), index < len(self.own)
            if entry not in kept:
                grown = size + len(entry) + len(SEPARATOR) * bool(kept)
                if grown > self.limit and not (is_own and is_restore):
                    self._withhold_for_size(1)
                    continue
                kept[entry], size = None, grown
            self._count_losses(record, entry, is_own)
        if len(kept) == before:
            return None
        if size > self.limit:
            message = (
                f"it has {size:,} characters, as its source had; Hermes adds nothing to it "
                f"unless memory.{self.setting} in config.yaml is above that"
            )
            self.export.warn("over-limit", message, self.path)
        original = self._original_text() if is_restore else ""
        is_same = list(map(as_entry, entries(original))) == list(kept)
        return original if is_same else SEPARATOR.join(kept)

    def _original_text(self) -> str:
        parts = sorted(part for record in self.own for part in _layout(record).as_written)
        is_whole = [position for position, _ in parts] == list(range(len(parts)))
        return "".join(text for _, text in parts) if is_whole else ""

    def _count_losses(self, record: Record, entry: str, is_own: bool) -> None:
        text_field = "fact_text" if record.fact_text else "fact_summary"
        self.export.lose_all_but(record, _KEPT_FOR_OWN if is_own else [text_field])
        if not is_own and "§" in entry and entry != normalized(_text(record)):
            self.export.lose(text_field)

    def report_overflow(self) -> None:
        if self.overflow:
            message = (
                f"{self.overflow:,} withheld to keep it within {self.limit:,} characters; if "
                f"Hermes's config.yaml allows more, say so with --set {self.setting}=N"
            )
            self.export.warn("size-limit", message, self.path)


def _text(record: Record) -> str:
    return record.fact_text or record.fact_summary or ""


def _rank(record: Record) -> tuple[bool, float, str, str]:
    is_knowledge = record.pack.get("role", "memory") in ("memory", "page")
    return not is_knowledge, -record.importance, record.identifier, record.id


def _layout(record: Record) -> _Layout:
    return read_native(record, _Layout) or _Layout()


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, so nothing can be added; save it so") from None
