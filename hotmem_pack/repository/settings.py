"""What a repository holds every run to, and the keys that this machine uses with it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypedDict

import msgspec
from msgspec import Struct

from ..errors import InvalidRecord, RefusedError, UsageError
from ..lifecycle import audiences_within
from ..record import Audience, to_json
from ..report import Report
from ..source import read_json
from ..system.files import Place
from ..system.machine import private_folder, user_folder
from ..system.signatures import REPOSITORY_SETTINGS
from ..system.staging import stage
from .storage import Storage

FORMAT_NAME = "hotmem-pack-repository"
VERSION = 1
_MAX_SETTINGS_BYTES = 1 << 20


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

    @property
    def file(self) -> str:
        return f"{REPOSITORY_SETTINGS}{self.id}.json"

    @property
    def terms(self) -> str:
        keys = " and ".join(self.recipients)
        return f"for the audience {self.audience}, {'' if keys else 'not '}encrypted" + (
            f" to {keys}" if keys else ""
        )


class Known(Struct, omit_defaults=True):
    """What this machine remembers of the repository at one place. Keys are named by their paths."""

    place: str = ""  # Its path, or its URL without secrets.
    settings: Settings | None = None
    sign: str | None = None
    identity: list[str] = []
    trust: str | None = None
    finds_sources: bool = False  # Whether `sync` was first given no source.

    @classmethod
    def of(cls, storage: Storage, given: Access) -> "Known":
        path = user_folder("state") / "places" / f"{storage.token}.json"
        try:
            known: Known = read_json(path, cls) if path.exists() else cls()
        except InvalidRecord as error:
            raise UsageError(f"{path} {error}; delete it, and give the keys again") from None
        known.place = os.path.abspath(storage.folder) if storage.folder else storage.name
        identity = given.get("identity") or known.identity
        listed = [identity] if isinstance(identity, str | os.PathLike) else identity
        known.identity = [_key_file(one, "--identity") for one in listed]
        if sign := given.get("sign"):
            known.sign = _key_file(sign, "--sign")
        if trust := given.get("trust"):
            known.trust = _key_file(trust, "--trust")
        return known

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
    return str(path)


def stored_settings(storage: Storage) -> list[Settings]:
    """There are several if several machines began it at once."""
    found = []
    for name in sorted(name for name in storage.sizes if name.startswith(REPOSITORY_SETTINGS)):
        try:
            if storage.sizes[name] > _MAX_SETTINGS_BYTES:
                raise InvalidRecord("is too large")
            stated = read_json(storage.local(name), dict[str, object])
            if stated.get("format") == FORMAT_NAME and stated.get("version") != VERSION:
                raise RefusedError(f"{storage.name} is of a later version; upgrade hotmem-pack")
            if stated.keys() != set(Settings.__struct_fields__) or stated["format"] != FORMAT_NAME:
                raise InvalidRecord("has other keys than it should")
            found.append(read_json(storage.local(name), Settings))
        except InvalidRecord as error:
            raise RefusedError(
                f"{name} of {storage.name} is damaged: it {error}. Delete it; the next backup "
                "from a machine that has used the repository writes it again"
            ) from None
    return found


def agreed_settings(
    storage: Storage, known: Known, given: Access, report: Report, *, force: bool
) -> Settings:
    """Those of a repository that is written to, which may be a new one."""
    stored, name = stored_settings(storage), storage.name
    has_snapshots = any(file.endswith(".hmpack") and "/" in file for file in storage.sizes)
    others = [file for file in storage.sizes if not file.upper().startswith(("README", "LICENSE"))]
    if not (stored or known.settings) and has_snapshots:
        raise RefusedError(
            f"{name} lacks its file of settings, so it has only partly arrived; try again later"
        )
    if not (stored or has_snapshots or force) and others:
        raise UsageError(f"{name} holds other files; name an empty place, or use --force")
    if known.settings and not (stored or has_snapshots):
        report.warn(name, "new-repository", "it was a repository and is empty, so it begins anew")
    settings = known.settings or next(iter(stored), None) or Settings(id=_new_id())
    if force and stored and known.settings:
        settings = msgspec.structs.replace(stored[0], id=settings.id)
    wanted = _with_given(settings, given)
    for other in stored:
        if other.terms != settings.terms:
            raise RefusedError(
                f"{other.file} says that {name} is {other.terms}, but it was {settings.terms}. If "
                "two machines began it differently, start another; --force takes the new terms"
            )
        wanted.no_encrypt |= other.no_encrypt and not known.settings
    if (stored or has_snapshots) and wanted.terms != settings.terms:
        raise UsageError(f"{name} is {settings.terms}; for other terms, start another repository")
    return wanted


def _new_id() -> str:
    return os.urandom(6).hex()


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
