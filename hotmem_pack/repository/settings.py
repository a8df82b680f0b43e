"""What a repository holds every run to, and the keys that this machine uses with it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypedDict

import msgspec
from msgspec import Struct

from ..errors import InvalidRecord, RefusedError, UsageError
from ..lifecycle import audiences_within
from ..record import Audience, to_json
from ..report import Notice, Report
from ..source import read_json
from ..system.files import Place
from ..system.machine import private_folder, user_folder
from ..system.signatures import REPOSITORY_SETTINGS
from ..system.staging import stage
from .storage import Storage

FORMAT_NAME = "hotmem-pack-repository"
VERSION = 1
_is_settings = re.compile(rf"{REPOSITORY_SETTINGS}[0-9a-f]+\.json").fullmatch
# What a git host, Windows or macOS puts into a folder that its user takes for empty.
_is_harmless = re.compile(r"readme|licen[cs]e|desktop\.ini|thumbs\.db|icon\r", re.I).match


class Access(TypedDict, total=False):
    """Keyword arguments of every function that takes a repository. All are remembered."""

    audience: Audience | None
    encrypt_to: Sequence[str]
    no_encrypt: bool
    sign: Place | None
    identity: Sequence[Place]
    trust: Place | None


class Settings(Struct):
    format: str = FORMAT_NAME
    version: int = VERSION
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,32}\Z")] = "0"
    audience: Audience = "private"
    recipients: list[str] = []
    no_encrypt: bool = False  # Whether private records may go to a URL as they are.
    needs_sign: bool = False  # Whether it was begun with `--sign`.
    needs_trust: bool = False
    is_renewed: bool = False  # Whether its place was found emptied, so that its past is missing.

    @property
    def file(self) -> str:
        return f"{REPOSITORY_SETTINGS}{self.id}.json"

    @property
    def terms(self) -> str:
        """All that machines must agree on, in words."""
        keys = " and ".join(self.recipients)
        encryption = f"encrypted to {keys}" if keys else "not encrypted"
        return f"for the audience {self.audience}, {encryption}"


class Known(Struct, omit_defaults=True):
    """What this machine remembers of the repository at one place. Keys are named by their paths."""

    place: str = ""  # Its path, or its URL without secrets.
    settings: Settings | None = None
    sign: str | None = None
    identity: list[str] = []
    trust: str | None = None
    finds_sources: bool = False  # Whether `sync` was first given no source.
    device: int | None = None  # Of its folder. An unmounted drive's place is on another.
    others: list[Settings] = []  # Of the other repositories that this place has held.

    @classmethod
    def of(cls, storage: Storage, given: Access) -> "Known":
        path = user_folder("state") / "places" / f"{storage.token}.json"
        try:
            known: Known = read_json(path, cls) if path.exists() else cls()
        except InvalidRecord as error:
            raise UsageError(f"{path} {error}; delete it, and give the keys again") from None
        known.place = os.path.abspath(storage.folder) if storage.folder else storage.name
        if identity := given.get("identity"):
            listed = [identity] if isinstance(identity, str | os.PathLike) else identity
            known.identity = [_key_file(one, "--identity") for one in listed]
        if sign := given.get("sign"):
            known.sign = _key_file(sign, "--sign")
        if trust := given.get("trust"):
            known.trust = _key_file(trust, "--trust")
        return known

    def note_return(self, storage: Storage, report: Report) -> None:
        """A repository may come back to a place that was begun anew."""
        back = next((one for one in self.others if one.file in storage.sizes), None)
        if back and self.settings and self.settings.file not in storage.sizes:
            self.others = [*(one for one in self.others if one is not back), self.settings]
            self.settings = back
            message = (
                "an earlier repository is back in this place; it lacks what was stored or "
                "forgotten in the one that stood in for it"
            )
            report.warn(storage.name, "earlier-repository", message)

    def save(self, storage: Storage) -> None:
        path = private_folder("state", "places") / f"{storage.token}.json"
        if not path.exists() or path.read_bytes() != to_json(self):
            with stage(path) as staged:
                staged.path.write_bytes(to_json(self))
                staged.publish(private=True)


def _key_file(place: Place, option: str) -> str:
    path = Path(place).expanduser().absolute()
    # The value is not repeated: it may be a secret key, given by mistake.
    if "SECRET-KEY-" in str(path) or "PRIVATE KEY-" in str(path):
        raise UsageError(f"{option} takes the name of a key file, not the key itself")
    if not path.exists():
        raise UsageError(f"{path} does not exist; check the path after {option}")
    return str(path)


def settings_files(storage: Storage) -> list[str]:
    """There are several if several machines began the repository at once."""
    return sorted(filter(_is_settings, storage.sizes))


def stored_settings(storage: Storage, known: Known) -> tuple[list[Settings], list[Notice]]:
    """Those that can be read, and what is wrong with the files."""
    found, faults = [], []
    for file in settings_files(storage):
        try:
            found.append(settings := _read_settings(storage, file))
        except InvalidRecord as error:
            advice = "Delete it, and the next `backup` writes it again"
            faults.append(Notice(file, "damaged", f"it {error}. {advice}"))
            continue
        if known.settings and settings.terms != known.settings.terms:
            message = (
                f"it says that the repository is {settings.terms}, but that was "
                f"{known.settings.terms}. If that is wrong, delete this file; to agree to it, "
                "give `backup` or `sync` those terms with --audience, --encrypt-to or --no-encrypt"
            )
            faults.append(Notice(file, "changed", message))
    return found, faults


def _read_settings(storage: Storage, file: str) -> Settings:
    stated = read_json(storage.local(file), dict[str, object])
    version = stated.get("version")
    if stated.get("format") == FORMAT_NAME and isinstance(version, int) and version > VERSION:
        raise RefusedError(f"{file} of {storage.name} is of a later version; upgrade hotmem-pack")
    settings: Settings = read_json(storage.local(file), Settings)
    is_whole = stated.keys() == set(Settings.__struct_fields__)
    if not is_whole or (settings.format, version, settings.file) != (FORMAT_NAME, VERSION, file):
        raise InvalidRecord("is not as it was written")
    return settings


def agreed_settings(storage: Storage, known: Known, given: Access, *, force: bool) -> Settings:
    """Those of a repository that is written to, which may be a new one."""
    name = storage.name
    if not storage.is_repository:
        if not (force or all(map(_is_harmless, storage.sizes))):
            raise UsageError(f"{name} holds other files; name an empty place, or use --force")
        return _with_given(known.settings or _new_settings(known), given)
    stored, faults = stored_settings(storage, known)
    earlier = known.settings or next(iter(stored), None)
    wanted = _with_given(earlier or _new_settings(known), given)
    is_agreed = all(one.terms == wanted.terms for one in stored or [earlier or wanted])
    for fault in faults:
        if fault.code == "damaged" or not is_agreed:
            raise RefusedError(f"{fault.where} of {name} is refused: {fault.message}")
    if not earlier and not (given.get("audience") and (wanted.recipients or wanted.no_encrypt)):
        raise RefusedError(
            f"{name} lacks its file of settings. If that has not arrived yet, try again later; if "
            "it is lost, give `backup` both --audience and either --encrypt-to or --no-encrypt"
        )
    if not is_agreed:
        terms = ", and also ".join(sorted({one.terms for one in stored or [earlier or wanted]}))
        raise UsageError(f"{name} is {terms}; for other terms, start another repository")
    wanted.no_encrypt |= not known.settings and any(one.no_encrypt for one in stored)
    return wanted


def new_id() -> str:
    return os.urandom(6).hex()


def _new_settings(known: Known) -> Settings:
    return Settings(id=new_id(), needs_sign=bool(known.sign), needs_trust=bool(known.trust))


def _with_given(settings: Settings, given: Access) -> Settings:
    wanted = msgspec.structs.replace(settings)
    if audience := given.get("audience"):
        wanted.audience = audiences_within(audience)[0]
    if recipients := given.get("encrypt_to"):
        from ..package.encryption import public_keys

        if given.get("no_encrypt"):
            raise UsageError("give --encrypt-to or --no-encrypt, not both")
        wanted.recipients = public_keys(recipients)
    if given.get("no_encrypt"):
        wanted.recipients, wanted.no_encrypt = [], True
    return wanted
