"""The files of a repository, in a folder or at a URL. Each appears whole or not at all."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..errors import UsageError
from ..system.files import Place, is_url, without_secrets
from ..system.machine import place_token
from ..system.signatures import is_repository, marks_repository
from ..system.staging import clear_leftovers, folder_lock, sync, workspace

# Also the empty object by which a store marks a folder.
_is_hidden = re.compile(r"(^|/)(\.|\Z)").search
_is_cut_upload = re.compile(r"\.hmpack\.[0-9a-f]{8}\.partial\Z").search
_is_mistyped_url = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/").match
_is_suffixed_url = re.compile(r"(.+?://.*/[^/@#]+)[@#][^/]*").fullmatch
_NO_SUFFIX = "--repo takes no @ or #, as it names a whole repository"


class Storage:
    """Files are named by their paths from the top. `cleanup` ends with the command."""

    def __init__(self, place: Place, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._remote = None
        self.folder: Path | None = None
        if is_url(place):
            from ..system.remote import RemoteFolder

            self.name, self._remote = without_secrets(str(place)), RemoteFolder(str(place))
            if not self._remote.can_list:
                raise UsageError(f"{self.name} cannot be listed; name a folder or an object store")
            suffixed = _is_suffixed_url(str(place))
            if suffixed and any(map(marks_repository, RemoteFolder(suffixed[1]).sizes())):
                raise UsageError(f"{_NO_SUFFIX}: {without_secrets(suffixed[1])}")
        else:
            self.name, self.folder = os.fspath(place), Path(place).expanduser()
            _check_folder(self.name, self.folder)
        self.token = place_token(self.folder or self.name.rstrip("/"))
        self.sizes: dict[str, int] = {}

    def lock(self, *, shared: bool) -> None:
        """On one machine, nothing is removed from a folder that another command is using."""
        if self.folder:
            self._cleanup.enter_context(folder_lock(self.folder, shared=shared))

    def list(self) -> None:
        self.sizes = self.present_sizes()

    def present_sizes(self) -> dict[str, int]:
        found = self._remote.sizes() if self._remote else _sizes(str(self.folder))
        return {name: size for name, size in found.items() if not _is_hidden(name)}

    @property
    def is_repository(self) -> bool:
        return any(map(marks_repository, self.sizes))

    @property
    def device(self) -> int | None:
        """Of the folder or, if that is missing, of the place where it would be made."""
        if not self.folder:
            return None
        folder = self.folder.resolve()
        return next(one for one in (folder, *folder.parents) if one.exists()).stat().st_dev

    def local(self, name: str) -> Path:
        """The file itself, or a copy that lasts as long as the command."""
        if self.folder:
            return self.folder / name
        assert self._remote
        if not (copy := self._copy_of(name)).exists():
            with (arriving := self.new_file()).open("wb") as file:
                self._remote.get(name, file)
            arriving.rename(copy)
        return copy

    def new_file(self) -> Path:
        """A place to write what `publish` is then given."""
        return self._scratch / os.urandom(8).hex()

    def publish(self, new: Path, name: str, *, private: bool) -> None:
        size = new.stat().st_size
        if self._remote:
            with new.open("rb") as file:
                self._remote.put(name, file)
            new.replace(self._copy_of(name))
        else:
            with self._writing():
                _move_durably(new, self.local(name), private=private)
        self.sizes[name] = size

    def publish_text(self, text: bytes, name: str, *, private: bool) -> None:
        (new := self.new_file()).write_bytes(text)
        self.publish(new, name, private=private)

    def remove(self, name: str) -> None:
        if self._remote:
            self._remote.remove(name)
        else:
            with self._writing():
                self.local(name).unlink(missing_ok=True)
        self.sizes.pop(name, None)

    def clear_leftovers(self) -> None:
        """What a killed run was writing may hold text that is to be forgotten."""
        if self.folder:
            clear_leftovers(self.folder)
        for name in [name for name in self.sizes if _is_cut_upload(name)]:
            self.remove(name)

    @cached_property
    def _scratch(self) -> Path:
        if not self.folder:
            return self._cleanup.enter_context(workspace())
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            return self._cleanup.enter_context(workspace(self.folder))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            message = f"the repository {self.name} cannot be written: {error.strerror}"
            raise UsageError(message) from None

    def _copy_of(self, name: str) -> Path:
        return self._scratch / name.replace("/", "_")


def _check_folder(name: str, folder: Path) -> None:
    if name in ("", "-"):
        raise UsageError("a repository is a folder or a URL; name one")
    if folder.is_file():
        raise UsageError(f"{name} is a file, and a repository is a folder or a URL")
    if _is_mistyped_url(name):
        scheme = name.partition(":")[0]
        raise UsageError(f"a URL starts with {scheme}://; for a folder, write ./{scheme}:/...")
    if (repository := repository_before_suffix(folder)) and not is_repository(folder):
        raise UsageError(f"{_NO_SUFFIX}: {repository}")


def repository_before_suffix(path: Path) -> Path | None:
    """`R`, if the path is `R@WHEN` or `R#NAME` and that is a repository."""
    starts = (path.parent / path.name[: at.start()] for at in re.finditer("(?<=.)[@#]", path.name))
    return next(filter(is_repository, starts), None)


def _move_durably(new: Path, place: Path, *, private: bool) -> None:
    if private:
        new.chmod(0o600)
    sync(new)
    if not place.parent.exists():
        place.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        sync(place.parent.parent)
    new.replace(place)
    sync(place.parent)


def _sizes(folder: str, prefix: str = "") -> dict[str, int]:
    found = {}
    with suppress(FileNotFoundError):
        for entry in os.scandir(folder):
            if entry.name[0] == "." or entry.name == "lost+found":
                continue
            with suppress(FileNotFoundError):
                if not entry.is_dir():
                    found[prefix + entry.name] = entry.stat().st_size
                elif not prefix:
                    found |= _sizes(entry.path, f"{entry.name}/")
    return found
