import pytest
from support import write_jsonl

import hotmem_pack


@pytest.fixture
def page():
    """Makes a page as JSON. Keywords that are no field of a record go to `metadata.pack`."""

    def make(name, text="", *, to=(), **given):
        fields = {k: given.pop(k) for k in list(given) if k in hotmem_pack.Record.__struct_fields__}
        links = [{"target": f"{target}.md", "id": target, "rel": "link"} for target in to]
        pack = {"v": 1, "role": "page", "title": name.title(), "links": links, **given}
        return {
            "id": name,
            "identifier": f"wiki/{name}.md",
            "namespace": "wiki",
            "source_uri": f"{name}.md",
            "fact_text": text or f"About {name}.",
            "metadata": {"pack": pack},
            **fields,
        }

    return make


@pytest.fixture
def mount_of(tmp_path):
    """Hydrates records into the test's mount."""

    def hydrate(*records):
        source = write_jsonl(tmp_path / "records.jsonl", records)
        assert hotmem_pack.hydrate(source, tmp_path / "mount").invalid == 0
        return tmp_path / "mount"

    return hydrate
