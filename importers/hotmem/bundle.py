"""A memory bundle: one page, with settings, facts, events and attachments beside it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.dialects import from_mapping
from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.folders import File, asset_record, walk
from hotmem_pack.jsonl import numbered_lines
from hotmem_pack.lifecycle import annotate, audience_of
from hotmem_pack.record import Audience, Record, derive_id
from hotmem_pack.source import Source

from ..markdown import yaml_values
from ..markdown.frontmatter import MAX_FRONTMATTER_CHARS
from ..markdown.labels import stated_audience, stated_status
from ..markdown.meaning import as_tags, as_text
from ..markdown.pages import Page, load_page
from .layout import ATTACHMENTS, BUNDLE_BODIES, BUNDLE_SETTINGS, load_json

FORMAT_NAME = "hotmem-bundle"
# Settings that every record takes, unless it has its own; and those that only the page takes.
_INHERITED = ("identifier", "namespace", "tier", "tags", "provenance")
_OWN = ("source", "importance", "metadata")
_TEXT_KEYS = {"facts": ("fact", "fact_text"), "events": ("event", "fact_text", "text")}


def read(source: Source) -> Iterator[Record]:
    invalid = source.report.invalid
    files = {file.path: file for file in walk(source)}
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
        if file.path == "facts.json":
            yield from bundle.facts(file)
        elif file.path == "events.jsonl":
            yield from bundle.events(file)
        else:
            yield bundle.asset(file)
    if source.report.invalid > invalid:
        source.origins.clear()  # What is invalid could be any record, so none is known to be gone.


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
    except yaml_values.YamlError as error:
        raise RefusedError(f"{path}:{error.line + 1} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise RefusedError(f"{path} must be lines of `key: value`; mend it")
    return settings


class _Bundle:
    def __init__(self, source: Source, settings: dict[str, Any], page: Page | None) -> None:
        self.source = source
        self.settings = settings
        self.inherited = {"identifier": source.namespace, "namespace": source.namespace}
        self.inherited |= _fields(settings, _INHERITED)
        if namespace := source.options.get("namespace"):
            self.inherited["namespace"] = namespace
        self.origin = f"{FORMAT_NAME}:{source.namespace}/{self.inherited['identifier']}"
        self.audience = _audience(page.fields if page else {}, stated_audience(settings)[0])
        self._occurrences: Counter[str] = Counter()

    def page(self, page: Page) -> Record:
        text = page.head + page.body
        summary = as_text(self.settings.get("summary")) or (None if text else page.path)
        fields = {"source": "bundle", "fact_text": text, "fact_summary": summary}
        rest = _without(self.settings, (*_INHERITED, *_OWN, "summary"))
        record = self._from_settings(fields | _fields(self.settings, _OWN), "page", "page")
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
        try:
            return self._record(fields, role, key)
        except InvalidRecord as error:
            raise RefusedError(f"the metadata of {self.source.name} {error}; mend it") from None

    def facts(self, file: File) -> Iterator[Record]:
        for number, item in enumerate(load_json(Path(file.location), list[Any]), 1):
            try:
                yield self._item(item, "facts")
            except InvalidRecord as error:
                self.source.reject("invalid-record", f"item {number}: {error}")

    def events(self, file: File) -> Iterator[Record]:
        for line in numbered_lines(self.source, Path(file.location)):
            try:
                yield self._item(msgspec.json.decode(line), "events")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                self.source.reject("invalid-record", f"not valid JSON: {error}")
            except InvalidRecord as error:
                self.source.reject("invalid-record", str(error))

    def _item(self, item: Any, kind: str) -> Record:
        if not isinstance(item, dict):
            raise InvalidRecord("it is not a JSON object")
        text_key = next((key for key in _TEXT_KEYS[kind] if item.get(key)), None)
        if text_key is None:
            raise InvalidRecord(f"it has no text; give it the key {_TEXT_KEYS[kind][0]!r}")
        fields = {"source": f"bundle:{kind}", "fact_text": item[text_key]}
        # An id such as "1" is unique in its bundle only. Without one, the text names the item.
        key = derive_id(kind, str(item.get("id") or item[text_key]))
        self._occurrences[key] += 1
        return self._record(
            fields | _fields(item, (*_INHERITED, *_OWN)),
            "memory",
            f"{key}:{self._occurrences[key]}",
            _without(item, (*_INHERITED, *_OWN, text_key)),
        )

    def _record(
        self, fields: dict[str, Any], role: str, key: str, rest: dict[str, Any] | None = None
    ) -> Record:
        place = {"id": derive_id(self.origin, key), "source_uri": self.source.file}
        record = from_mapping(self.inherited | fields | place)
        inherited = "private" if audience_of(record) == "private" else self.audience
        return annotate(
            record,
            format=FORMAT_NAME,
            origin=self.origin,
            role=role,
            audience=_audience(rest or {}, inherited) or "",
            native=rest or {},
        )


def _audience(labels: dict[str, Any], inherited: Audience | None) -> Audience | None:
    """No part of a private bundle is wider than the bundle."""
    return inherited if inherited == "private" else stated_audience(labels)[0] or inherited


def _fields(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    fields = {name: given[name] for name in names if given.get(name) not in (None, "")}
    for name in ("identifier", "namespace"):
        if type(fields.get(name)) in (int, float):
            fields[name] = as_text(fields[name])
    if isinstance(fields.get("tags"), str):
        fields["tags"] = as_tags(fields["tags"])
    return fields


def _without(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}
