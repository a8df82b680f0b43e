import random

import pytest

from hotmem_pack.folders import written_audience
from hotmem_pack.lifecycle import annotate, audience_of, trust_of
from hotmem_pack.record import AUDIENCES, Record, content_hash
from hotmem_pack.repository.record_merge import merged_record, narrowed
from hotmem_pack.repository.text_merge import MAX_LINES, merged_text


def merge(base, first, second, is_list=False, **options):
    base, first, second = (None if t is None else t.encode() for t in (base, first, second))
    result = merged_text(base, first, second, is_list=is_list, **options)
    assert result == merged_text(base, second, first, is_list=is_list, **options)
    return None if result is None else result.decode()


def lines(text):
    return None if text is None else text.replace("|", "\n")


@pytest.mark.parametrize(
    ("base", "first", "second", "expected"),
    [
        ("a|", "a|b|", "a|c|", "a|b|c|"),
        ("a", "a|b", "a|c", "a|b|c"),
        ("a", "a|b|", "a|c", "a|b|c|"),
        ("", "b", "c", "b|c"),
        ("a|", "\ufeffa\r|b\r|", "a|c|", "\ufeffa\r|b\r|c\r|"),
        ("a|b|", "A|b|", "a|B|", "A|B|"),
        ("a|b|", "a|B|", "a|b|c|", "a|B|c|"),
        ("a|b|", "a|", "a|b|c|", "a|c|"),
        ("a|b 1|", "a|b 2|x|", "a|b 2|y|", "a|b 2|x|y|"),
        ("a|", "a||# x||1|", "a||# y||2|", "a||# x||1||# y||2|"),
        ("a|", "a|b|", "a|b|c|", "a|b|c|"),
        ("a|b|", "a|x|", "a|y|", None),
        ("a|b 1|", "a|new|b 2|", "a|new|b 3|", None),
        ("a|b|c|", "a|B|c|", "a|c|", None),
        ("a|b|c|d|", "b|c|d|a|", "b|c|d|e|", "b|c|d|e|"),
        ("---|t: [|]|---|", "---|t: [|a|]|---|", "---|t: [|b|]|---|", None),
        ("a|", "a|\0", "a|b|", None),
        (
            "---|a: 1|b: 1|---|x|",
            "---|a: 2|b: 1|---|x|",
            "---|a: 1|b: 2|---|x|",
            "---|a: 2|b: 2|---|x|",
        ),
        ("---|a: 1|---|", "---|k: 1|a: 1|---|", "---|a: 1|k: 2|---|", None),
        ("---|a: 1|---|", "---|k: 1|a: 1|---|x|", "---|a: 1|k: 1|---|", "---|k: 1|a: 1|---|x|"),
        (
            "---|t:|- a|---|",
            "---|t:|- a|- b|---|",
            "---|t:|- a|- c|---|",
            "---|t:|- a|- b|- c|---|",
        ),
        ("---|a: 1|---|x|", "top|---|a: 1|---|x|", "---|a: 1|---|x|y|", None),
        ("x|", "---|a: 1|---|x|", "top|x|", "---|a: 1|---|top|x|"),
        ("x|", "---|a: 1|---|x|", "---|b: 1|---|x|", "---|a: 1|b: 1|---|x|"),
        (
            "+++|a = 1|+++|",
            "+++|a = 1|[s]|k = 1|+++|",
            "+++|a = 1|b = 2|+++|",
            "+++|a = 1|b = 2|[s]|k = 1|+++|",
        ),
        (
            '{|"a": 1|}|',
            '{|"a": 1,|"b": 2|}|',
            '{|"a": 1,|"c": 3|}|',
            '{|"a": 1,|"b": 2,|"c": 3|}|',
        ),
        (
            "---|metadata:|  modified: 2026-01-01T00:00:00.000Z|---|a|",
            "---|metadata:|  modified: 2026-01-02T09:00:00+05:00|---|a|b|",
            "---|metadata:|  modified: 2026-01-02T08:00:00.000Z|---|a|c|",
            "---|metadata:|  modified: 2026-01-02T08:00:00.000Z|---|a|b|c|",
        ),
        (
            "---|visibility: private|---|a|",
            "a|b|",
            "---|visibility: private|---|A|",
            "---|visibility: private|---|A|b|",
        ),
        (
            "---|visibility: team|---|",
            "---|visibility: public|---|",
            "---|visibility: private|---|",
            "---|visibility: private|---|",
        ),
        ("a|", "---|visibility: public|---|a|", "a|b|", "a|b|"),
        ("<!-- private: true -->|a|", "a|", "<!-- private: true -->|a|b|", None),
        (None, "a|c|", "a|b|c", "a|b|c|"),
        (None, "a|b|", "a|c|", None),
        (None, "---|visibility: private|---|a|", "a|", "---|visibility: private|---|a|"),
        (None, "---|visibility: public|---|a|b|", "a|", "a|b|"),
    ],
)
def test_pages(base, first, second, expected):
    assert merge(lines(base), lines(first), lines(second)) == lines(expected)


@pytest.mark.parametrize(
    ("base", "first", "second", "expected"),
    [
        (None, "# M|- a|- b|", "# M|- c|- a|", "# M|- c|- a|- b|"),
        (None, "a|b|", "b|a|", "a|b|"),
        ("- a|", "- a|- b|- c|", "- a|- b|- d|", "- a|- b|- c|- d|"),
        ("a", "a|§|b", "a|§|c", "a|§|b|§|c"),
        ("a", "", "a|§|c", "c"),
        ("a|§|b|§|c", "a|§|c", "a|§|b", "a"),
        ("a|b|§|c", "A|b|§|c", "a|B|§|c", "A|B|§|c"),
        (None, "a|§|b", "c", "a|§|b|§|c"),
    ],
)
def test_lists(base, first, second, expected):
    assert merge(lines(base), lines(first), lines(second), is_list=True) == lines(expected)


@pytest.mark.parametrize("base", [None, ""])
def test_first_entries_get_a_separator(base):
    assert merge(base, "a\nb", "a", is_list=True, separator="\n§\n") == "a\n§\na\nb"


def test_text_that_is_not_utf8_is_a_conflict():
    assert merged_text(b"a\n", b"a\n\xe9\n", b"b\na\n", is_list=True) is None


def test_only_the_part_that_differs_counts_against_the_limit():
    base = "same\n" * (MAX_LINES + 1)
    assert merge(base, f"{base}a\n", f"{base}b\n") == f"{base}a\nb\n"
    assert merge(base, f"a\n{base}", f"{base}b\n") is None


def edited(rng, base, side):
    result = list(base)
    for number in range(rng.randint(1, 3)):
        place, action = rng.randint(0, len(result)), rng.choice("aaed")
        if action == "a":
            result[place:place] = [*rng.choice([[], [""], ["```"]]), f"{side}{number}"]
        elif place < len(result):
            result[place : place + 1] = [f"{result[place]} {side}{number}"] * (action == "e")
    return result


def test_random_edits_lose_nothing_and_widen_nothing():
    merges = 0
    for seed in range(1500):
        rng = random.Random(seed)
        base = [rng.choice(["", f"line{n}", f"line{n}"]) for n in range(rng.randint(0, 10))]
        versions = [base, edited(rng, base, "left"), edited(rng, base, "right")]
        labels = [rng.choice([None, None, *AUDIENCES]) for _ in versions]
        texts = [
            (f"---\nvisibility: {label}\n---\n" * bool(label) + "\n".join(body)).replace(
                "\n", rng.choice(["\n", "\r\n"])
            )
            for label, body in zip(labels, versions, strict=True)
        ]
        if (text := merge(*texts, is_list=seed % 2)) is None:
            continue
        merges += 1
        result, (old, first, second) = text.splitlines(), (set(v) - {"", "```"} for v in versions)
        for line in (first | second) - old | (first & second):
            assert result.count(line) == 1, seed
        assert (old - (first & second)).isdisjoint(result), seed
        widths = [AUDIENCES.index(label or "team") for label in labels[1:]]
        assert AUDIENCES.index(written_audience("\n".join(result)) or "team") <= min(widths), seed
    assert merges > 1000


def row(text="a\nb\n", **fields):
    return Record(id="1", identifier="x", fact_text=text, **fields)


def merge_rows(base, first, second):
    result = merged_record(base, first, second)
    assert result == merged_record(base, second, first)
    return result


def test_rows_merge_field_by_field():
    base = row(tags=["old", "kept"], metadata={"n": {"a": 1, "b": 1}, "gone": 1})
    first = row(
        "A\nb\n", tags=["kept", "x"], metadata={"n": {"a": 2, "b": 1}}, updated_at="2026-02-01"
    )
    second = row("a\nB\n", tags=["old", "kept", "y"], metadata={"n": {"a": 1, "b": 2}, "gone": 1})
    second.updated_at, second.importance = "2026-01-01", 0.9
    result = merge_rows(base, first, second)
    assert (result.fact_text, sorted(result.tags)) == ("A\nB\n", ["kept", "x", "y"])
    assert (result.metadata, result.importance) == ({"n": {"a": 2, "b": 2}}, 0.9)
    assert (result.updated_at, result.content_hash) == ("2026-02-01", content_hash(result))
    assert merge_rows(base, row(importance=0.1), row(importance=0.2)) is None


def test_a_vector_and_trust_stay_only_with_their_text():
    vector = {"embedding": b"1234", "embedding_model": "m", "embedding_dim": 1}
    confirmed = annotate(row(**vector), trust="human")
    result = merge_rows(row(), confirmed, row(tags=["t"]))
    assert (result.embedding, trust_of(result)) == (b"1234", "human")
    result = merge_rows(row(), confirmed, row("other"))
    assert (result.embedding, trust_of(result), result.fact_text) == (None, "unverified", "other")
    result = merge_rows(
        confirmed, *(annotate(row(t, **vector), trust="human") for t in ("A\nb\n", "a\nB\n"))
    )
    assert (result.embedding, trust_of(result)) == (None, "unverified")


def test_rows_with_no_common_past_may_differ_only_in_bookkeeping():
    result = merge_rows(
        None, row(created_at="2026-01-02"), row(created_at="2026-01-01", snapshot_id="s")
    )
    assert result.created_at == "2026-01-01"
    assert merge_rows(None, row(), row(tags=["t"])) is None
    assert merge_rows(None, row(), row("a\nb\nc\n")) is None


LABELS = [
    {},
    {"visibility": "private"},
    {"pack": "its own"},
    *({"pack": {"v": 1, "audience": audience}} for audience in AUDIENCES),
]


def test_a_merged_row_has_the_narrower_audience():
    for seed in range(300):
        labels = random.Random(seed).choices(LABELS, k=3)
        base, first, second = (row(tags=[n], metadata=one) for n, one in enumerate(labels))
        if result := merge_rows(base, first, second):
            narrower = min(audience_of(first), audience_of(second), key=AUDIENCES.index)
            assert audience_of(result) == narrower, seed
        else:
            # One side took away or replaced the `pack` that the other changed.
            assert len({str(one.get("pack")) for one in labels} - {"None"}) > 1, seed


@pytest.mark.parametrize("metadata", LABELS)
@pytest.mark.parametrize("audience", AUDIENCES)
def test_narrowing_labels_a_copy(metadata, audience):
    record = row(metadata=metadata)
    expected = min(audience, audience_of(record), key=AUDIENCES.index)
    assert audience_of(narrowed(record, audience)) == expected
    assert record.metadata is metadata


def test_additions_that_were_merged_in_another_order_still_merge():
    base, first, second = (
        "".join(f"- {word}\n" for word in words.split()).encode()
        for words in ("a b c d", "a c new b d", "a other c b d")
    )
    merged = merged_text(base, first, second, is_list=True)
    assert sorted(merged.split()[1::2]) == [b"a", b"b", b"c", b"d", b"new", b"other"]
