"""Search on what the real HotMem wrote, and beside its search on real corpora."""

import json
from urllib.request import ProxyHandler, Request, build_opener

import peers
import pytest
from support import ROOT, SAMPLES

import hotmem_pack


def add(url, **memory):
    body, headers = json.dumps(memory).encode(), {"Content-Type": "application/json"}
    with build_opener(ProxyHandler({})).open(Request(f"{url}/v1/add", body, headers)) as response:
        return json.load(response)["memory_id"]


@pytest.mark.parametrize("is_ours", [True, False])
def test_rows_that_a_running_hotmem_added_are_served(tmp_path, is_ours):
    mount = tmp_path / "mount"
    if is_ours:
        hotmem_pack.clone(SAMPLES / "okf", mount)
    private = {"pack": {"v": 1, "audience": "private"}}
    with peers.hotmem_server("--mount", mount) as url:
        added = add(url, identifier="ops", fact="我们的数据仓库 is rebuilt by herons")
        add(url, identifier="me", fact="A secret heron", metadata=private)
        for query in ("仓库", "who rebuilds it, a heron?"):
            assert hotmem_pack.search(query, mount, audience="team").results[0].id == added
        packet = hotmem_pack.context(mount)
    assert "数据仓库" in packet.text and "secret" not in packet.text and packet.held_back == 1


def test_titles_come_first_and_we_miss_half_as_often_as_hotmem(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import retrieval

    rows = retrieval.run(tmp_path)
    titles = [row["ours_first"] for row in rows if row["kind"] == "title"]
    assert len(titles) == 10 and min(titles) >= 0.95
    for total in retrieval.totals(rows):
        assert 1 - total["ours_top5"] <= (1 - total["hotmem_top5"]) / 2, total
