"""Streaming a JSON array: what is sound reads as `json` reads it, and damage stays local."""

import io
import json

import pytest
from hypothesis import given, strategies as st

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.source import CHUNK_BYTES, json_items

BAD = "a bad item"
scalars = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


def items(data, key=""):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return [BAD if isinstance(one, InvalidRecord) else one for one in json_items(stream, key)]


def row(number):
    return {"id": number, "text": 'a "}], {" \\', "parts": [{"id": 0}, {"id": 1, "of": "x"}]}


@given(st.lists(values, max_size=4), values, st.sampled_from([None, 0, 2]), st.booleans())
def test_sound_json_reads_as_it_was_written(array, other, indent, is_ascii):
    style = {"indent": indent, "ensure_ascii": is_ascii}
    assert items("\ufeff" + json.dumps(array, **style)) == array
    wrapped = {"before": {"rows": other}, "rows": array, "after": other}
    assert items(json.dumps(wrapped, **style), "rows") == array


def test_an_item_reads_the_same_wherever_a_window_ends():
    tail = '", "n": 12.5e3, "e": "\\ud83c\\udf50\\\\", "x": NaN}, 1234.5, "é", {"a": [true]}]'
    for padding in range(CHUNK_BYTES - 10 - len(tail), CHUNK_BYTES):
        first, *rest = items('[{"p": "' + "x" * padding + tail)
        assert first == {"p": "x" * padding, "n": 12500.0, "e": "🍐\\", "x": None}
        assert rest == [1234.5, "é", {"a": [True]}]


def test_what_python_and_javascript_write_beyond_json():
    text = r'["a\ud83c", "\udf50\\ud83c\ud83c\udf50", NaN, {"NaN": -Infinity}, 1' + "0" * 30 + ",]"
    assert items(text) == ["a\ufffd", "\ufffd\\ud83c🍐", None, {"NaN": "-Infinity"}, 10**30]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"x"', b"tru"),
        (b'"x"', b'"x'),
        (b'"x"', b'"\xff"'),
        (b'"x"', b'"say "x" twice"'),
        (b'"x"', b'"\\q"'),
        (b'"x"', b"1e999"),
        (b'"x"', b"9" * 5000),
        (b'"x"', b'{"x": 1'),
        (b'"x"', b"[1"),
        (b'"parts"', b'"x": 1}, "parts"'),
        (b'"x"', b"[" * 100_000 + b"]" * 100_000),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_bad_item_costs_only_itself(old, new, place, indent):
    expected = [row(number) for number in range(4)]
    parts = [json.dumps(one, indent=indent).encode() for one in expected]
    parts[place], expected[place] = parts[place].replace(old, new), BAD
    assert items(b"[" + b",\n".join(parts) + b"]") == expected


def test_a_cut_file_gives_the_items_before_the_cut_and_then_an_error():
    rows = [row(1), row(2)]
    whole = json.dumps(rows).encode()
    ends = [whole.index(b"}]}") + 3, len(whole) - 1]
    for size in range(len(whole)):
        read = []
        with pytest.raises(InvalidRecord):
            for item in json_items(io.BytesIO(whole[:size])):
                read.append(item)
        assert read == rows[: sum(size >= end for end in ends)]


def test_an_item_over_the_limit_is_skipped():
    stream = io.BytesIO(b'[1, {"text": "' + b"x" * (65 << 20) + b'"}, 2]')
    first, large, last = json_items(stream)
    assert (first, str(large), last) == (1, "is over the limit of 64 MiB", 2)


@pytest.mark.parametrize(
    ("data", "key", "message"),
    [
        ("[1]".encode("utf-16"), "", "UTF-16"),
        ("[1]".encode("utf-16-be"), "", "UTF-16"),
        ('{"rows": []}', "", "not a JSON array"),
        ('{"rows": 1}', "rows", "no array under"),
        ('{"other": {"rows": []}}', "rows", "no array under"),
        ("[1] [2]", "", "after the array"),
        ('{"rows": [1], 2]}', "rows", "after the array"),
    ],
)
def test_a_file_that_is_no_array_says_why(data, key, message):
    with pytest.raises(InvalidRecord, match=message):
        items(data, key)
