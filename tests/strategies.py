"""Records of any shape, for round trips."""

from base64 import b64encode
from struct import pack

from hypothesis import strategies as st

texts = st.text(st.characters(codec="utf-8"), max_size=30)
floats = st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | floats | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(texts, values, max_size=3)
vectors = st.lists(st.floats(-1, 1, width=32), min_size=1, max_size=5).map(
    lambda numbers: {
        "embedding": b64encode(pack(f"<{len(numbers)}f", *numbers)).decode(),
        "embedding_dim": len(numbers),
        "embedding_model": "other/model",
    }
)
_fields = st.fixed_dictionaries(
    {"id": texts.filter(bool), "identifier": texts, "fact_text": texts.filter(bool)},
    optional={
        "fact_summary": texts,
        "namespace": texts,
        "source": texts,
        "tier": st.sampled_from(["hot", "cold", ""]),
        "importance": floats,
        "metadata": objects,
        "provenance": objects,
        "tags": st.lists(texts | st.integers(), max_size=3),
        "related_memories": st.lists(texts, max_size=2),
        "created_at": st.sampled_from(["2026-03-09T10:00:00Z", "yesterday", ""]),
        "updated_at": st.just("2026-04-01T00:00:00Z"),
        "ttl_seconds": st.integers(-5, 2**63 - 1),
        "promotion_state": st.sampled_from(["HOT", "READY", "ARCHIVED"]),
        "promotion_candidate": st.integers(0, 1),
        "source_uri": texts,
        "a_key_of_their_own": values,
    },
)
records = st.builds(dict.__or__, _fields, st.just({}) | vectors)
record_sets = st.lists(records, min_size=1, max_size=6, unique_by=lambda record: record["id"])
