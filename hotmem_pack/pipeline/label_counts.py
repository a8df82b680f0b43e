"""Counts of records by namespace, role, status, trust and audience."""

from collections import Counter

from ..lifecycle import any_labelled, audience_of, status_of, trust_of
from ..record import Record

MAX_LABELS = 100
OTHER = "(other)"


class LabelCounts:
    def __init__(self) -> None:
        self._namespaces: Counter[str] = Counter()
        self._labels: Counter[tuple[str, ...]] = Counter()

    def add(self, records: list[Record]) -> None:
        self._namespaces.update([record.namespace for record in records])
        is_mixed = any_labelled(records)
        special = records if is_mixed else [r for r in records if r.promotion_state == "ARCHIVED"]
        self._labels.update(map(_labels, special))
        self._labels[_labels(Record())] += len(records) - len(special)

    def counts(self) -> dict[str, dict[str, int]]:
        """Each with its commonest labels; the rest are added up."""
        groups = {"namespace": self._namespaces}
        for labels, count in (+self._labels).items():
            for name, label in zip(("role", "status", "trust", "audience"), labels, strict=True):
                groups.setdefault(name, Counter())[label] += count
        return {name: _commonest(counter) for name, counter in groups.items()}


def _labels(record: Record) -> tuple[str, ...]:
    role = record.pack.get("role", "memory")
    return role, status_of(record), trust_of(record), audience_of(record)


def _commonest(counter: Counter[str]) -> dict[str, int]:
    ranked = sorted(counter.items(), key=lambda item: (-item[1], item[0]))
    listed = dict(ranked[:MAX_LABELS])
    if rest := sum(count for _, count in ranked[MAX_LABELS:]):
        listed[OTHER] = listed.get(OTHER, 0) + rest
    return listed
