"""A memory bundle: one page, with settings, facts, events and attachments beside it."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.folders import File, asset_record, walk
from hotmem_pack.lifecycle import annotate, audience_of, stated_audience
from hotmem_pack.record import Audience, Record, derive_id, from_mapping
from hotmem_pack.source import Occurrences, Source, numbered_lines

from ..markdown.syntax import yaml_values
from ..markdown.syntax.fields import as_tags, as_text, stated_status
from ..markdown.syntax.frontmatter import MAX_FRONTMATTER_CHARS
from ..markdown.syntax.pages import Page, load_page
from .layout import ATTACHMENTS, BUNDLE_BODIES, BUNDLE_DATA, BUNDLE_SETTINGS, load_json

FORMAT_NAME = "hotmem-bundle"
# Settings that apply to every record that has no value of its own.
_INHERITED = ("identifier", "namespace", "tier", "tags", "provenance")
_PAGE_ONLY = ("source", "importance", "metadata")
_SETTINGS = frozenset({*_INHERITED, *_PAGE_ONLY})
_TEXT_KEYS = {"facts": ("fact", "fact_text"), "events": ("event", "fact_text", "text")}
_decode = msgspec.json.Decoder().decode


def read(source: Source) -> Iterator[Record]:
    files = {file.path: file for file in walk(source, include=[f"/{name}" for name in BUNDLE_DATA])}
    body = next((files.pop(name) for name in BUNDLE_BODIES if name in files), None)
    if body is None:
        raise UsageError(f"{source.name} is not a memory bundle: it has no {BUNDLE_BODIES[0]}")
    settings = next((files.pop(name) for name in BUNDLE_SETTINGS if name in files), None)
    page = load_page(source, body)
    bundle = _Bundle(source, _load_settings(settings) if settings else {}, page)
    source.saw_all_of(bundle.origin)
    source.file = body.path
    yield bundle.page(page) if page else bundle.asset(body)
    for file in files.values():
        source.file = file.path
        if file.path in ("facts.json", "events.jsonl"):
            yield from bundle.items(Path(file.location), file.path.partition(".")[0])
        else:
            yield bundle.asset(file)
    if source.invalid:  # A file that could not be read may hold any record.
        source.saw_all_of(bundle.origin, partial=True)


def _load_settings(file: File) -> dict[str, Any]:
    """Every record depends on these, so a bundle is not read without them."""
    path = Path(file.location)
    if path.suffix == ".json":
        return load_json(path, dict[str, Any])
    if path.stat().st_size > MAX_FRONTMATTER_CHARS:
        raise RefusedError(f"{path} is over the limit of {MAX_FRONTMATTER_CHARS >> 20} MiB")
    try:
        settings = yaml_values.load(path.read_text("utf-8-sig")) or {}
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8; save it so") from None
    except yaml_values.FrontmatterError as error:
        raise RefusedError(f"{path}:{error.line + 1} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise RefusedError(f"{path} must be lines of `key: value`; mend it")
    return settings


class _Bundle:
    def __init__(self, source: Source, settings: dict[str, Any], page: Page | None) -> None:
        self.source = source
        self.settings = settings
        self.inherited = {"identifier": source.namespace, "namespace": source.namespace}
        self.inherited |= _split(settings, _INHERITED)[0]
        if namespace := source.options.get("namespace"):
            self.inherited["namespace"] = namespace
        self.origin = f"{FORMAT_NAME}:{source.namespace}/{self.inherited['identifier']}"
        self.audience = _audience(page.fields if page else {}, stated_audience(settings)[0])
        if page and page.audience == "private":
            self.audience = "private"
        # Most items have no labels of their own, so these are worked out once.
        self._plain_labels = self._labelled(Record(), "memory", {}).pack
        self._occurrences = Occurrences()

    def page(self, page: Page) -> Record:
        text = page.head + page.body
        summary = as_text(self.settings.get("summary")) or (None if text else page.path)
        fields = {"source": "bundle", "fact_text": text, "fact_summary": summary}
        own, rest = _split(_without(self.settings, (*_INHERITED, "summary")), _PAGE_ONLY)
        record = self._from_settings(fields | own, "page", "page")
        return annotate(record, status=stated_status(self.settings | page.fields), native=rest)

    def asset(self, file: File) -> Record:
        name = file.path.removeprefix(f"{ATTACHMENTS}/")
        fields = _without(msgspec.to_builtins(asset_record(self.source, file)), ("namespace",)) | {
            "identifier": f"{self.inherited['identifier']}:{name}",
            "fact_summary": name,
            "source": "bundle:attachments",
        }
        return self._from_settings(fields, "asset", f"/{file.path}")

    def _from_settings(self, fields: dict[str, Any], role: str, key: str) -> Record:
        place = {"id": derive_id(self.origin, key), "source_uri": self.source.file}
        try:
            return self._labelled(from_mapping(self.inherited | fields | place), role, {})
        except InvalidRecord as error:
            raise RefusedError(f"the metadata of {self.source.name} {error}; mend it") from None

    def items(self, path: Path, kind: str) -> Iterator[Record]:
        """The "facts" of a JSON array, or the "events" of a JSONL file."""
        source, is_array = self.source, kind == "facts"
        shared = self.inherited | {"source": f"bundle:{kind}", "source_uri": source.file}
        items = load_json(path, list[msgspec.Raw]) if is_array else numbered_lines(source, path)
        for number, item in enumerate(items, 1):
            try:
                yield self._item(item, kind, shared)
            except InvalidRecord as error:
                place = f"item {number}: " if is_array else ""
                source.reject("invalid-record", f"{place}{error}")

    def _item(self, encoded: Any, kind: str, shared: dict[str, Any]) -> Record:
        try:
            item = _decode(encoded)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidRecord(f"not valid JSON: {error}") from error
        if not isinstance(item, dict):
            raise InvalidRecord("it is not a JSON object")
        for text_key in _TEXT_KEYS[kind]:
            if item.get(text_key):
                text = item.pop(text_key)
                break
        else:
            raise InvalidRecord(f"it has no text; give it the key {_TEXT_KEYS[kind][0]!r}")
        # An id such as "1" is unique in its bundle only. Without one, the text names the item.
        own_id = derive_id(self.origin, kind, str(item.get("id") or text))
        if copy := self._occurrences.count(own_id):
            own_id = derive_id(own_id, str(copy))
        fields, rest = _split(item, _SETTINGS)
        record = from_mapping({**shared, **fields, "id": own_id, "fact_text": text})
        if rest or record.metadata:
            return self._labelled(record, "memory", rest)
        record.metadata = {"pack": self._plain_labels.copy()}
        return record

    def _labelled(self, record: Record, role: str, rest: dict[str, Any]) -> Record:
        inherited = "private" if audience_of(record) == "private" else self.audience
        return annotate(
            record,
            format=FORMAT_NAME,
            origin=self.origin,
            role=role,
            audience=_audience(rest, inherited) or "",
            native=rest,
        )


def _audience(labels: dict[str, Any], inherited: Audience | None) -> Audience | None:
    """Everything in a private bundle is private, whatever its own labels say."""
    return inherited if inherited == "private" else stated_audience(labels)[0] or inherited


def _split(given: dict[str, Any], names: Container[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values under `names` as fields of a record, and the rest."""
    fields: dict[str, Any] = {}
    rest = {}
    for name, value in given.items():
        if name not in names:
            rest[name] = value
        elif value is None or value == "":
            continue
        elif name == "tags" and isinstance(value, str):
            fields[name] = as_tags(value)
        elif name in ("identifier", "namespace") and type(value) in (int, float):
            fields[name] = as_text(value)
        else:
            fields[name] = value
    return fields, rest


def _without(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}
