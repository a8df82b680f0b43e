"""An open repository: its settings, its sources, and its files as packages."""

import re
import shutil
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from msgspec.structs import replace

from ..errors import RefusedError, UsageError, explained
from ..package.reader import Package, decrypted
from ..package.writer import signer_for
from ..record import to_json
from ..report import Report
from ..system.files import Place
from ..system.machine import private_folder, user_folder
from ..system.staging import folder_lock, workspace
from .settings import (
    Access,
    Known,
    Settings,
    agreed_settings,
    new_id,
    settings_files,
    stored_settings,
)
from .snapshots import is_snapshot_file
from .storage import Storage

# `add` makes the repository if there is none. `change` may remove files.
Mode = Literal["read", "add", "change"]
Progress = Callable[[int, float | None], None] | None
Item = TypeVar("Item")
_OPEN_PACKAGES = 64
_BY_PLACE = "Keys are remembered for each place, so a repository that has moved needs them again"
is_forget_file = re.compile(r"[\w-]+/forget_[0-9a-f]{16}\.hmpack").fullmatch


class Repository:
    """Use it in a `with` block. With `dry_run`, nothing is written, there or here.

    Unless `may_renew`, only `force` begins anew in the place of a repository that has gone.
    """

    def __init__(
        self,
        place: Place,
        access: Access,
        report: Report,
        mode: Mode = "read",
        *,
        force: bool = False,
        may_renew: bool = True,
        dry_run: bool = False,
        progress: Progress = None,
    ) -> None:
        if unknown := access.keys() - Access.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.report, self.dry_run = report, dry_run
        self.progress, self._entries_read = progress, 0
        self._remembers = mode != "read" and not dry_run
        self._published: list[str] = []
        self._refusal: UsageError | None = None
        self.cleanup = cleanup = ExitStack()
        with ExitStack() as on_failure:
            on_failure.push(cleanup)
            self.storage = storage = Storage(place, cleanup)
            self.name = storage.name
            if self._remembers:
                lock = private_folder("state", "locks", storage.token, must_write=True)
                cleanup.enter_context(folder_lock(lock))
            storage.lock(shared=mode != "change")
            storage.list()
            self.known = Known.of(storage, access)
            self._is_new = not (storage.is_repository or self.known.settings)
            self.known.note_return(storage, report)
            has_gone = mode != "read" and not (storage.is_repository or self._is_new)
            is_same_device = has_gone and self.known.device in (None, storage.device)
            if has_gone and not (mode == "add" and (force or (may_renew and is_same_device))):
                raise RefusedError(
                    f"{self.name} was a repository, and is missing or empty; is it mounted, or has "
                    "it moved? `backup` or `sync` with --force begins anew"
                )
            if not storage.is_repository and mode != "add":
                raise UsageError(f"{self.name} is not a repository; `backup` makes one")
            if mode == "read":  # Snapshots can be read whatever has become of the settings.
                stored, _ = stored_settings(storage, self.known)
                self.settings = self.known.settings or next(iter(stored), Settings())
            else:
                self.settings = agreed_settings(storage, self.known, access, force=force)
                self._require_keys()
                if has_gone:
                    self._renew()
            self.package = lru_cache(_OPEN_PACKAGES)(self._package)
            if mode == "change":
                self.check_keys()
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        with self.cleanup:
            self.package.cache_clear()
            if self._refusal and self._is_new:
                self._take_back()
                raise self._refusal from None
            if self._remembers and failure[0] is None and self.storage.is_repository:
                self._settle()

    def _renew(self) -> None:
        """It gets an id and a state of its own, as the old one may be elsewhere, or come back."""
        message = "it was a repository and is empty; it begins anew"
        self.report.warn(self.name, "new-repository", message)
        if self.dry_run:
            return
        known, old_state = self.known, self.state_folder
        assert known.settings
        known.others.append(known.settings)
        self.settings = replace(self.settings, id=new_id(), is_renewed=True)
        known.settings = replace(known.settings, id=self.settings.id)
        new_state = private_folder("state", "repositories", self.settings.id)
        for path in list(old_state.glob("*")):
            # Both need the sources' filters. Copies of snapshots go where `forget` will look.
            (shutil.move if path.is_dir() else shutil.copy2)(path, new_state / path.name)
        known.save(self.storage)

    def _require_keys(self) -> None:
        """Which keys is each machine's own choice, as anyone who can write could change them."""
        settings, known = self.settings, self.known
        lacking = ["--sign KEY"] * (settings.needs_sign and not known.sign)
        lacking += ["--trust FILE"] * (settings.needs_trust and not known.trust)
        if lacking:
            options = " and ".join(lacking)
            raise UsageError(
                f"{self.name} was begun with {options}; give that once here too. {_BY_PLACE}"
            )

    def check_keys(self) -> None:
        """Refuse a wrong --identity or --trust, which makes every file look damaged."""
        if not (self.settings.recipients or self.signers is not None):
            return
        files = filter(is_snapshot_file, self.storage.sizes)
        errors = []
        for file in sorted(files, key=self.storage.sizes.__getitem__):
            try:
                self.package(file)
                return
            except RefusedError as error:
                errors.append(error)
        if errors:
            raise RefusedError(f"no snapshot of {self.name} can be opened: {errors[0]}")

    def _take_back(self) -> None:
        """Other sources of a refused first run must not fix the terms that the next is held to."""
        for file in reversed(self._published):
            self.storage.remove(file)
        if self._published:
            self.known.settings = None
            self.known.save(self.storage)
        if self._remembers:
            shutil.rmtree(self.state_folder, ignore_errors=True)

    @property
    def is_private(self) -> bool:
        return self.settings.audience == "private"

    @property
    def state_folder(self) -> Path:
        """Where this machine keeps what it last sent and received. It may not exist yet."""
        return user_folder("state") / "repositories" / self.settings.id

    def folders(self) -> dict[str, list[str]]:
        """The packages of each source. Not a copy that Dropbox has made under another name."""
        found = defaultdict(list)
        for file in sorted(self.storage.sizes):
            if is_snapshot_file(file) or is_forget_file(file):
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
            self._refusal = UsageError(
                f"the source has private records, and {self.name} is a URL; use --encrypt-to for a "
                "new repository, --no-encrypt to store them as they are, or --audience team"
            )
            raise self._refusal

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
        self._published.append(file)

    def _settle(self) -> None:
        """The terms are on record, here and there, before anything is stored under them."""
        self.known.settings = settings = self.settings
        self.known.device = self.storage.device
        self.known.save(self.storage)
        if not settings_files(self.storage):
            text = to_json(settings) + b"\n"
            self.storage.publish_text(text, settings.file, private=self.is_private)
            self._published.append(settings.file)

    @cached_property
    def signers(self) -> bytes | None:
        return Path(self.known.trust).read_bytes() if self.known.trust else None

    def is_intact(self, file: str) -> bool:
        try:
            self.package(file).check_frames()
        except RefusedError:
            return False
        return True

    def shows_damage(self, files: Iterable[str]) -> bool:
        """As far as that can be told with no key and no download."""
        if self.settings.recipients or not self.storage.folder:
            return any(self.storage.sizes.get(file) == 0 for file in files)
        return not all(self.is_intact(file) for file in files if file in self.storage.sizes)

    def _package(self, file: str, kept: Path | None = None) -> Package:
        """It stays open for as long as it is used. `kept` is this machine's own copy."""
        if self.settings.needs_trust and self.signers is None:
            raise UsageError(
                f"{self.name} was begun with --trust FILE; give that here too. {_BY_PLACE}"
            )
        with explained(), ExitStack() as stack:
            try:
                stream = stack.enter_context((kept or self.storage.local(file)).open("rb"))
            except OSError as error:
                raise RefusedError(f"{file} cannot be read: {error.strerror}") from None
            package = decrypted(stream, file, self.known.identity, stack)
            if self.signers is not None and not kept:
                package.check_signature(self.signers)
            weakref.finalize(package, stack.pop_all().close)
        return package
