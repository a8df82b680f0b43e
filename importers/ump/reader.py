"""UMP files as records: checked, and with their owner's consent applied."""

from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.lifecycle import HIDDEN_STATUSES
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Source

from . import amh_dialect, files, integrity
from .documents import CARRY_KEY, record_of
from .schema import Consent, Document, Fields, Labels, Scope, fields_of, labels_of

ORIGIN_PREFIX = "ump:"
REDACTED = "[redacted]"
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class _Named(msgspec.Struct, gc=False):
    id: str = ""


class _Carried(msgspec.Struct, gc=False):
    record: _Named


class _Structured(msgspec.Struct, gc=False):
    carried: _Carried | None = msgspec.field(name=CARRY_KEY, default=None)


class _Body(msgspec.Struct, gc=False):
    structured: _Structured | None = None


class _FirstPassFields(msgspec.Struct, gc=False):
    """What the first pass needs of a record, in either dialect."""

    id: str
    body: _Body | str | None = None
    scope: Scope = msgspec.field(default_factory=Scope)
    consent: Consent | None = None


_decode_first_pass = msgspec.json.Decoder(_FirstPassFields).decode


def read(source: Source) -> Iterator[Record]:
    if source.url:
        raise UsageError("--from ump reads a file or a folder, not a URL")
    _declare_coverage(source)
    for number, (form, item) in enumerate(files.items(source), 1):
        name = None
        try:
            document = _document(source, item)
            name = document["id"] if type(document.get("id")) is str else None
            if record := _record(source, document, form):
                yield record
        except InvalidRecord as error:
            place = f"record {number}: " if form == "array" else ""
            source.reject("invalid-record", f"{place}{error}", id=name)


def origin_of(owner: str, namespace: str | None = None) -> str:
    """A UMP store has no name, so its owner identifies it."""
    return ORIGIN_PREFIX + (namespace or derive_id(owner)[:12])


def _declare_coverage(source: Source) -> None:
    """If the source is a whole store, declare that it covers the origins of its owners."""
    preview = source.preview()
    is_whole, is_dialect, count, forms, owners = True, False, 0, set(), set()
    for form, item in files.items(preview):
        count += 1
        forms.add(form)
        try:
            seen = _decode_first_pass(item)
        except _UNREADABLE:
            is_whole = False
            continue
        if isinstance(seen.body, str):
            is_dialect = True
        elif not _carries_foreign_record(seen.id, seen.body):
            is_redacted = seen.consent and {"scope", "scope.owner"} & {*(seen.consent.redact or ())}
            owners.add("" if is_redacted else seen.scope.owner)
    is_single_record = count == 1 and forms != {"array"} and not source.path.is_dir()
    is_filtered = preview.invalid or preview.left_out
    if is_dialect:
        message = "AMH's export has at most 500 live records and no tiers; read its store instead"
        source.warn("partial", message)
    elif is_whole and not (is_single_record or is_filtered):
        namespace = source.options.get("namespace")
        for owner in sorted(owners):
            source.saw_all_of(origin_of(owner, namespace), group="" if namespace else "ump")


def _carries_foreign_record(name: str, body: _Body | None) -> bool:
    carried = body.structured.carried if body and body.structured else None
    return carried is not None and carried.record.id != name


def _document(source: Source, item: bytes | msgspec.Raw) -> Document:
    try:
        document = _decode(item)
    except _UNREADABLE as error:
        raise InvalidRecord(f"not a JSON object: {error}") from error
    if amh_dialect.is_dialect(document):
        return amh_dialect.to_specification(document)
    if "ump" not in document:
        raise InvalidRecord('not a UMP record: it has no "ump" version')
    version = str(document["ump"])
    if version != "0.1" and version.partition(".")[0] != "1":
        raise RefusedError(
            f"{source.where} is UMP version {version[:20]!r}, and only 0.1 and 1.x are known; "
            "upgrade hotmem-pack"
        )
    is_unsigned_draft = version == "0.1" and not document.get("integrity")
    document["ump"] = "1.0" if is_unsigned_draft else version
    return document


def _record(source: Source, document: Document, form: files.Form) -> Record | None:
    fields = fields_of(document)
    labels, consent = labels_of(fields), fields.consent
    if consent and consent.exportable is False:
        source.leave_out(withheld=True)
        source.warn("not-exportable", f"{fields.id} is left out: its consent forbids export")
        return None
    if document.get("integrity") is not None:
        _check_integrity(source, document, fields, labels, form)
    if consent and consent.redact:
        _redact(source, document, consent.redact)
        fields = fields_of(document)
    if not fields.body.text:
        if labels.status not in HIDDEN_STATUSES:
            raise InvalidRecord("the record has no body.text")
        fields.body.text = REDACTED  # A tombstone whose text was erased must still take effect.
    if labels.status == "deprecated":
        source.warn("unknown-status", f"{fields.id} has an unknown status, so it is hidden")
    if labels.status == "superseded" and not labels.expires_at:
        source.lint("open-revision", f"{fields.id} is superseded, but has no valid_to")
    origin = origin_of(fields.scope.owner, source.options.get("namespace"))
    return record_of(document, fields, labels, origin)


def _check_integrity(
    source: Source, document: Document, fields: Fields, labels: Labels, form: files.Form
) -> None:
    try:
        if fault := integrity.hash_fault(document):
            # The SDK redacts without signing again, and its Markdown drops part of the body.
            is_excused = form == "markdown" or bool(fields.consent and fields.consent.redact)
        else:
            fault, is_excused = integrity.signature_fault(document), False
    except integrity.Uncheckable as reason:
        source.warn("unchecked", f"the integrity of {fields.id} was not checked: {reason}")
        return
    if not fault:
        return
    # Refusing a tombstone would leave the record live in a mount.
    if not is_excused and labels.status not in HIDDEN_STATUSES:
        raise InvalidRecord(f"{fault}, so {fields.id} was changed or damaged; get a new copy")
    source.warn("integrity", f"{fields.id}: {fault}")


def _redact(source: Source, document: Document, paths: list[str]) -> None:
    name, had_text = document["id"], document.get("body", {}).get("text")
    if had_text == REDACTED:
        del document["body"]["text"]
    try:
        removed = [path for path in paths if _remove(document, path.split("."))]
    except RecursionError:
        raise InvalidRecord("a path in consent.redact is nested too deep") from None
    document["id"] = name
    document.setdefault("ump", "1.0")
    if not document.setdefault("body", {}).get("text"):
        document["body"]["text"] = REDACTED
    if removed:
        # The old hash would let anyone confirm a guess at what was removed.
        document.pop("integrity", None)
        # A carried record could repeat what was removed.
        (document["body"].get("structured") or {}).pop(CARRY_KEY, None)
        source.warn("redacted", f"{name}: {', '.join(removed)} left out, as its consent asks")


def _remove(value: Any, path: list[str]) -> bool:
    """In an array, a number names an item, and any other key is looked for in every item."""
    key, *rest = path
    if isinstance(value, dict) and key in value:
        if rest:
            return _remove(value[key], rest)
        del value[key]
        return True
    if not isinstance(value, list):
        return False
    if not (key.isascii() and key.isdigit() and len(key) < 10):
        return sum(_remove(item, path) for item in value) > 0
    if int(key) >= len(value):
        return False
    if rest:
        return _remove(value[int(key)], rest)
    # The item keeps its place, so that the same path removes nothing more the next time.
    blank = {} if isinstance(value[int(key)], dict) else REDACTED
    was_blank, value[int(key)] = value[int(key)] == blank, blank
    return not was_blank
