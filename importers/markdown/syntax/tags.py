"""Tags and properties that stand in a page's text, as Obsidian and Logseq write them."""

import re
from typing import Any

from .links import without_code

# A tag ends at white space or punctuation. Letters, marks, digits, emoji and `_-/` belong to it.
_TAG = re.compile(
    r"#(?<!\S#)(?:\[\[([^\[\]\n]{1,200})\]\]|"
    r"([^\s!-,.:-@\[-^`{-~«»\u2000-\u200c\u200e-\u206f\u3001-\u3003\u3008-\u301f\uff01-\uff0f"
    r"\uff1a-\uff1f]{1,200}+))"
)
_HTML_OR_WIKILINK = re.compile(r"<[A-Za-z][^<>\n]*+>|\[\[(?<!#\[\[)[^\[\]\n]*+\]\]")
_property = re.compile(r"(?:- | {2})?([\w-]+):: *(.*)\n?").match
_ITEM = re.compile(r"\[\[([^\[\]]+)\]\]|#([^\s,#\[]+)|([^\s,，#\[][^,，]*)")
_LISTS = ("alias", "aliases", "tags")


def inline_tags(body: str) -> list[str]:
    """Each `#tag` outside code, comments and mathematics. A number alone is no tag."""
    if not _TAG.search(body):
        return []
    found = _TAG.findall(_HTML_OR_WIKILINK.sub("_", without_code(body)))
    return [named or word for named, word in found if named or _is_word(word)]


def with_tags(tags: list[Any], more: list[str]) -> list[Any]:
    """As in Obsidian, tags that differ only in case are one."""
    known, joined = {"", *(str(tag).casefold() for tag in tags)}, list(tags)
    for tag in more:
        if tag.casefold() not in known:
            known.add(tag.casefold())
            joined.append(tag)
    return joined


def _is_word(tag: str) -> bool:
    return bool(tag.strip("-/")) and not tag.isdigit()


def properties(body: str) -> dict[str, Any]:
    """The `key:: value` lines that a text opens with."""
    fields: dict[str, Any] = {}
    position = 0
    while "::" in body[position : position + 100] and (found := _property(body, position)):
        if position and found[0].startswith("- "):  # The properties of the next block.
            break
        key, value, position = found[1].lower(), found[2].strip(), found.end()
        fields[key] = listed(value) if key in _LISTS else re.sub(r"\[\[|\]\]", "", value)
    return fields


def listed(value: str) -> list[str]:
    """The names in `a, [[b c]] #d`."""
    return ["".join(item).strip() for item in _ITEM.findall(value)]
