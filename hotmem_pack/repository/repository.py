"""An open repository: its settings, its sources, and its files as packages."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from ..errors import RefusedError, UsageError
from ..package.reader import Package, decrypted
from ..package.writer import signer_for
from ..record import to_json
from ..report import Report
from ..system.files import Place
from ..system.machine import private_folder, user_folder
from ..system.staging import folder_lock, workspace
from .settings import Access, Known, agreed_settings, stored_settings
from .storage import Storage

# `add` makes the repository if there is none. `change` may remove files.
Mode = Literal["read", "add", "change"]
Progress = Callable[[int, float | None], None] | None
Item = TypeVar("Item")
_OPEN_PACKAGES = 64


class Repository:
    """Use it in a `with` block. With `dry_run`, nothing is written, there or here."""

    def __init__(
        self,
        place: Place,
        access: Access,
        report: Report,
        mode: Mode = "read",
        *,
        force: bool = False,
        dry_run: bool = False,
        progress: Progress = None,
    ) -> None:
        if unknown := access.keys() - Access.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.report, self.dry_run = report, dry_run
        self.progress, self._entries_read = progress, 0
        self._remembers = mode != "read" and not dry_run
        with ExitStack() as cleanup:
            self.storage = storage = Storage(place, cleanup)
            self.name = storage.name
            if self._remembers:
                cleanup.enter_context(folder_lock(private_folder("state", "locks", storage.token)))
            storage.lock(shared=mode != "change")
            storage.list()
            self.known = Known.of(storage, access)
            if mode == "add":
                self.settings = agreed_settings(storage, self.known, access, report, force=force)
            elif not (stored := stored_settings(storage)) and not storage.sizes:
                raise UsageError(f"{self.name} is not a repository; `backup` makes one")
            elif mode == "change":
                self.settings = agreed_settings(storage, self.known, access, report, force=False)
            elif settings := self.known.settings or next(iter(stored), None):
                self.settings = settings
            else:
                raise UsageError(f"{self.name} is not a repository, or has only partly arrived")
            self.cleanup = cleanup.pop_all()
        self.package = lru_cache(_OPEN_PACKAGES)(self._package)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        with self.cleanup:
            self.package.cache_clear()
            if self._remembers and failure[0] is None and self.storage.sizes:
                self._settle()

    @property
    def is_private(self) -> bool:
        return self.settings.audience == "private"

    @property
    def state_folder(self) -> Path:
        """Where this machine keeps what it last sent and received. It may not exist yet."""
        return user_folder("state") / "repositories" / self.settings.id

    def folders(self) -> dict[str, list[str]]:
        """The files of each source."""
        found = defaultdict(list)
        for file in sorted(self.storage.sizes):
            if "/" in file and file.endswith(".hmpack"):
                found[file.partition("/")[0]].append(file)
        return found

    def counted(self, entries: Iterator[Item]) -> Iterator[Item]:
        """The same entries, which are shown as progress."""
        for entry in entries:
            self._entries_read += 1
            if self.progress and not self._entries_read & 0xFF:
                self.progress(self._entries_read, None)
            yield entry

    def refuse_private(self) -> None:
        settings = self.settings
        if not (self.storage.folder or settings.recipients or settings.no_encrypt):
            raise UsageError(
                f"the source has private records, and {self.name} is a URL; use --encrypt-to for a "
                "new repository, --no-encrypt to store them as they are, or --audience team"
            )

    def signer(self) -> Callable[[bytes], bytes] | None:
        """A snapshot that this machine would itself refuse is never written."""
        sign, signers = signer_for(self.known.sign), self.signers
        if self.dry_run or signers is None:
            return None if self.dry_run else sign
        if sign is None:
            raise UsageError(f"with --trust, what is written to {self.name} needs --sign")

        def sign_and_check(manifest: bytes) -> bytes:
            from ..package.signing import check_signature

            check_signature("the new snapshot", manifest, signature := sign(manifest), signers)
            return signature

        return sign_and_check

    def new_file(self) -> Path:
        if self.dry_run:
            return self.cleanup.enter_context(workspace()) / "new"
        return self.storage.new_file()

    @contextmanager
    def writing(self, new: Path, *, is_secret: bool = True) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(new.open("wb"))
            if self.settings.recipients and is_secret:
                from ..package.encryption import encrypting

                stream = stack.enter_context(encrypting(stream, self.settings.recipients))
            yield stream

    def publish(self, new: Path, file: str) -> None:
        self._settle()
        self.storage.publish(new, file, private=self.is_private)

    def _settle(self) -> None:
        """The terms are on record, here and there, before anything is stored under them."""
        self.known.settings = settings = self.settings
        self.known.save(self.storage)
        if not any("/" not in file and file.endswith(".json") for file in self.storage.sizes):
            (new := self.storage.new_file()).write_bytes(to_json(settings) + b"\n")
            self.storage.publish(new, settings.file, private=self.is_private)

    @cached_property
    def signers(self) -> bytes | None:
        return Path(self.known.trust).read_bytes() if self.known.trust else None

    def _package(self, file: str, kept: Path | None = None) -> Package:
        """It stays open for as long as it is used. `kept` is this machine's own copy."""
        with ExitStack() as stack:
            try:
                stream = stack.enter_context((kept or self.storage.local(file)).open("rb"))
            except OSError as error:
                raise RefusedError(f"{file} cannot be read: {error.strerror}") from None
            package = decrypted(stream, file, self.known.identity, stack)
            if self.signers is not None and not kept:
                package.check_signature(self.signers)
            weakref.finalize(package, stack.pop_all().close)
        return package
