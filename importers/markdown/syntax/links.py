"""Finding the links in a page's body and frontmatter. Links in code or comments do not count."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from .frontmatter import CARRY_KEY

# A wikilink's target, a Markdown link's, or a value in the frontmatter that may be a file's path.
Form = Literal["name", "path", "mention"]

# These are faster than pyromark's events. Being possessive, they never backtrack.
_DESTINATION = r"\((?<!\\\]\()[ \t]*+(<[^<>\n]*+>|(?:[^()\n]++|\([^()\n]*+\))++(?=\)))"
_INLINE = re.compile(rf"\]{_DESTINATION}")
# In the same pass, an empty match tells that there may be a definition.
_INLINE_OR_COLON = re.compile(rf"\](?:{_DESTINATION}|:)")
_WIKILINK = re.compile(r"\[\[(?<!\\\[\[)([^\[\]|\n]++)[^\[\]\n]*+\]\](?!\()")
_DEFINITION = re.compile(
    r"""^ {0,3}\[[^\[\]^\n][^\[\]\n]*+\]:[ \t]*+(<[^<>\n]*+>|\S++)(?=[ \t]*+(?:["'(]|$))""",
    re.MULTILINE,
)
_WHOLE_WIKILINK = re.compile(r"\[\[(?<!\\\[\[)(?!\|)([^\[\]\n]++)\]\](?!\()")
_MATH_OR_COMMENT = r"""(?x)
    %% (?: [^%]++ | %(?!%) )*+ %%  # Obsidian's comment.
    | <!-- (?: [^<-]++ | -(?!->) | <(?!!--) )*+ -->
    | \{/\* (?: [^*{]++ | \*(?!/\}) | \{(?!/\*) )*+ \*/\}  # MDX's comment.
    | \$(?<!\\\$) (?:
        \$ [ ]*+ \n (?: [^$]++ | \$(?!\$) )*+ \$\$
        | \$ (?: [^$\n]++ | \n(?!\n) )++ \$\$
        | (?!\s) [^$\n]++ (?<![\s\\]) \$ (?!\d)  # As pandoc has it, so that prices are left alone.
    )
    # Elsewhere these are escaped brackets, so they count only around a TeX command.
    | \\[(\[] [^\\]*+ (?: \\[^()\[\]] [^\\]*+ )++ (?P<tex> \\[)\]] )
    """
_has_tex_command = re.compile(r"\\[A-Za-z]{2}").search
_CITATION = re.compile(r"\^\[([^\[\]\n]++)\](?<=\.md\])")
_indented = re.compile(r"\n>* {4}").search
_has_component = re.compile(r"(?m)^<[A-Z][a-z]\w*[\s>]").search
_title = re.compile(r"""\s["']""").search
is_external = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:(?! )|//|www\.").match
_SOURCE_KEYS = ("sources", "source")
_PATH_KEYS = (
    *(*_SOURCE_KEYS, "resource", "computation", "executor", "attester"),
    *("related", "superseded_by"),
)


class WrittenLink(msgspec.Struct, order=True, gc=False):
    """A link in a text: all of a wikilink, or the destination of a Markdown link."""

    start: int
    end: int
    target: str
    form: Form
    label: str = ""


def _may_have_code(text: str) -> bool:
    # One character is found many times faster than several.
    return (
        "`" in text
        or "\t" in text
        or ("~" in text and "~~~" in text)
        or text.startswith("    ")
        or _indented(text) is not None
    )


def without_code(text: str) -> str:
    """The text with its code, comments and mathematics blanked out, and every offset the same."""
    if _may_have_code(text):
        text = _without_code_spans(text)
    for opening in ("$", "\\", "%%", "<!--", "{/*"):
        if opening[0] in text and opening in text:
            return re.sub(_MATH_OR_COMMENT, _blanked_match, text)
    return text


def _blanked_match(found: re.Match[str]) -> str:
    is_prose = found["tex"] and not _has_tex_command(found[0])
    return found[0] if is_prose else _blanked(found[0])


def _blanked(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _without_code_spans(text: str) -> str:
    from pyromark import events_with_range

    data, parts, done = text.encode(), [], 0
    has_components = "<" in text and _has_component(text)
    event: Any
    for event, span in events_with_range(text):
        if type(event) is not dict or "Text" in event or span["start"] < done:
            continue
        opened = event.get("Start")
        is_block = type(opened) is dict and "CodeBlock" in opened
        if opened == {"CodeBlock": "Indented"}:
            # Logseq indents its bullets by tabs, and MDX what a component holds.
            is_block = not (has_components or data.startswith(b"\t- ", span["start"] - 1))
        if is_block or "Code" in event:
            code = data[span["start"] : span["end"]].decode()
            parts += [data[done : span["start"]].decode(), _blanked(code)]
            done = span["end"]
    return "".join([*parts, data[done:].decode()]) if parts else text


def body_targets(body: str) -> tuple[list[str], list[str], list[str]]:
    """The wikilinks with their labels; the targets of Markdown links and `^[file.md]` citations."""
    if "[" not in body:
        return [], [], []
    prose = without_code(body)
    names = _WHOLE_WIKILINK.findall(prose)
    paths = _INLINE_OR_COLON.findall(prose) if "(" in prose or ":" in prose else []
    if "" in paths:
        paths = [*filter(None, paths), *_DEFINITION.findall(prose)]
    cited = _CITATION.findall(prose) if "^" in prose else []
    return names, list(map(_destination, paths)), cited


def wikilink_target(name: str) -> str:
    # In a table, the pipe before the label has a backslash.
    return name.removesuffix("\\").strip()


def _destination(written: str) -> str:
    if written[0] == "<" and written[-1] == ">":
        return written[1:-1]
    if " " in written:
        title = _title(written)
        return written[: title.start() if title else None].rstrip()
    return written


def written_links(body: str) -> list[WrittenLink]:
    """The body's links with their places, in order."""
    if "[" not in body:
        return []
    prose, found = without_code(body), []
    for match in _WIKILINK.finditer(prose):
        label = body[match.end(1) + 1 : match.end() - 2]
        found.append(WrittenLink(*match.span(), wikilink_target(match[1]), "name", label))
    for pattern in (_INLINE, _DEFINITION) if "]:" in prose else (_INLINE,):
        for match in pattern.finditer(prose):
            target = _destination(match[1])
            end = match.start(1) + len(target) if match[1].startswith(target) else match.end(1)
            found.append(WrittenLink(match.start(1), end, target, "path"))
    return sorted(found)


def field_targets(fields: dict[str, Any], head: str) -> Iterator[tuple[str, Form, str]]:
    """The target, form and relation of each link in the frontmatter."""
    if "[[" in head:
        for key, value in fields.items():
            for name in _wikilinks_in(value) if key != CARRY_KEY else ():
                yield wikilink_target(name), "name", "source" if key in _SOURCE_KEYS else key
    for key in _PATH_KEYS:
        if key in fields:
            value = fields[key]
            for item in value if type(value) is list else [value]:
                path = item.get("resource") if type(item) is dict else item
                if type(path) is str and not is_external(path) and "[[" not in path:
                    yield path.strip(), "mention", "source" if key in _SOURCE_KEYS else key


def with_paths(fields: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """The fields, with a new path in place of each of these targets."""

    def replaced(value: Any) -> Any:
        if type(value) is dict and "resource" in value:
            return value | {"resource": replaced(value["resource"])}
        if type(value) is not str:
            return list(map(replaced, value)) if type(value) is list else value
        name = _WIKILINK.fullmatch(value.strip())
        return paths.get(wikilink_target(name[1] if name else value), value)

    return fields | {key: replaced(fields[key]) for key in _PATH_KEYS if paths and key in fields}


def _wikilinks_in(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield from _WIKILINK.findall(value)
    elif type(value) is dict:
        for item in value.values():
            yield from _wikilinks_in(item)
    elif type(value) is list:
        # Unquoted, `[[oak]]` is a list in a list.
        inner = value[0] if len(value) == 1 and type(value[0]) is list else []
        if inner and type(inner[0]) is str and all(type(part) in (str, int) for part in inner):
            yield ", ".join(map(str, inner)).partition("|")[0]
        else:
            for item in value:
                yield from _wikilinks_in(item)
