"""Which column of a table holds which field."""

import re
from collections import Counter
from functools import lru_cache
from unicodedata import normalize

from hotmem_pack.record import AUDIENCE_KEYS

CARRY_COLUMN = "hotmem"  # Holds the envelope of `carry`, as JSON.
# By field, as `plain_name` spells them. Of several in one table, the earliest here is taken.
USUAL_NAMES = {
    field: names.split()
    for field, names in {
        "text": "facttext text content memory fact note notes body message pagecontent document",
        "id": "id memoryid uuid",
        "title": "title subject name",
        "summary": "factsummary summary",
        "tags": "tags tag labels keywords",
        "kind": "kind type",
        "namespace": "namespace",
        "identifier": "identifier",
        "user": "userid user username",
        "source": "source",
        "importance": "importance",
        "created_at": "createdat created createdon createdtime creationdate timestamp date",
        "updated_at": "updatedat updated updatedon modifiedat modified lastmodified lasteditedtime",
        "expires_at": "expiresat expires expireson expireat expiry expirydate expiration "
        "expirationdate validuntil validto",
        "ttl_seconds": "ttlseconds",
        "vector": "embedding embeddings vector",
        "embedding_model": "embeddingmodel",
        "metadata": "metadata metadatajson",
        "status": "status state promotionstate",
        "deleted": "deleted isdeleted deletedat archived isarchived archivedat expired isexpired",
        "active": "active isactive",
        "audience": "audience",
        "visibility": "visibility privacy sensitivity confidentiality",
        "private": "private isprivate confidential isconfidential secret sensitive issensitive",
        "public": "public ispublic",
    }.items()
}
# Every column with such a name counts.
AUDIENCE_LABELS = frozenset({"audience", "visibility", "private", "public"})
LABELS = AUDIENCE_LABELS | {"status", "deleted", "active"}
_LIFECYCLE_NAMES = {name for field in (*LABELS, "expires_at") for name in USUAL_NAMES[field]}
Terms = tuple[tuple[str, str], ...]  # The fields and columns of `--map`.


def plain_name(column: str) -> str:
    """Without case, spacing and punctuation, or the number that a repeated name was given."""
    return re.sub(r"\.\d+$|[\W_]", "", normalize("NFKC", column).casefold())


def distinct(header: list[str]) -> list[str]:
    """A name of its own for each column, though the header repeats one or has none."""
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for number, cell in enumerate(header, 1):
        name = first = CARRY_COLUMN if cell.lower() == CARRY_COLUMN else cell or f"column {number}"
        while name in names:
            repeats[first] += 1
            name = f"{first}.{repeats[first]}"
        names[name] = None
    return list(names)


class Layout:
    def __init__(self, names: tuple[str, ...], terms: Terms) -> None:
        self.names, self.terms = names, terms
        by_plain_name: dict[str, list[str]] = {}
        for name in names:
            by_plain_name.setdefault(plain_name(name), []).append(name)
            # A flattened object keeps its label, as in `metadata.private`.
            outer, _, last = name.rpartition(".")
            labels = _LIFECYCLE_NAMES if outer.lower() == "metadata" else AUDIENCE_KEYS
            if outer and (last := plain_name(last)) in labels:
                by_plain_name.setdefault(last, []).append(name)
        found = {
            field: [column] if column in names else by_plain_name.get(plain_name(column), [])[:1]
            for field, column in terms
            if column
        }
        taken = {column for columns in found.values() for column in columns}
        self.lacking = {dict(terms)[field] for field, columns in found.items() if not columns}
        for field, usual in USUAL_NAMES.items():
            if (field, "") not in terms:
                columns = (column for name in usual for column in by_plain_name.get(name, ()))
                if field in LABELS:
                    found[field] = [*found.get(field, ()), *(c for c in columns if c not in taken)]
                else:
                    found.setdefault(field, [c for c in columns if c not in taken])
        self.labels = [(field, name) for field in found if field in LABELS for name in found[field]]
        self.columns = {
            field: columns[0] for field, columns in found.items() if columns and field not in LABELS
        }
        self.text, self.user = self.columns.get("text"), self.columns.pop("user", None)
        self.fields = {column: field for field, column in self.columns.items()}
        self.known = sum(map(bool, found.values())) + (CARRY_COLUMN in names)
        self.other_expiries = found.get("expires_at", [])[1:]
        self.native = {"columns": list(names)} | ({"map": dict(terms)} if terms else {})


layout_of = lru_cache(maxsize=256)(Layout)
