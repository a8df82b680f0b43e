import asyncio

import pytest
from mcp import Client, StdioServerParameters
from support import COMMAND, read_tree, run


@pytest.fixture
def mount(mount_of, page):
    return mount_of(
        page("oak", "An oak is tall.", to=["elm", "diary"]),
        page("elm", "An elm is no oak.", to=["oak"]),
        page("old", "A revoked oak.", status="revoked"),
        page("diary", "Secret oak.", title="Secret", audience="private", to=["oak"]),
    )


def talk(mount, calls, *options):
    """The server's tools, and its answers to these calls, through the SDK's client."""

    async def session():
        arguments = [*COMMAND[1:], "mcp", "--mount", str(mount), *options]
        async with Client(StdioServerParameters(command=COMMAND[0], args=arguments)) as client:
            tools = (await client.list_tools()).tools
            return tools, [await client.call_tool(name, given) for name, given in calls]

    return asyncio.run(session())


def test_a_client_searches_reads_follows_links_and_gets_a_packet(mount):
    before = read_tree(mount)
    tools, (found, read, links, packet, dead, bad) = talk(
        mount,
        [
            ("search", {"query": "how tall is an oak"}),
            ("read", {"name": "oak.md"}),
            ("links", {"name": "elm"}),
            ("context", {"query": "elm"}),
            ("read", {"name": "old"}),
            ("search", {"query": "oak", "limit": 0}),
        ],
    )
    assert [tool.name for tool in tools] == ["search", "read", "links", "context"]
    assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
    assert [hit["id"] for hit in found.structured_content["results"]] == ["oak", "elm"]
    assert found.structured_content["notice"] == "Held back: 1 private record."
    assert read.structured_content["text"] == "An oak is tall."
    assert [link["record"]["id"] for link in links.structured_content["backlinks"]] == ["oak"]
    assert "An elm is no oak." in packet.content[0].text
    assert dead.is_error
    assert bad.is_error and "at least 1" in bad.content[0].text
    assert read_tree(mount) == before


ROUTES = [
    ("search", {"query": "secret"}),
    ("search", {"query": "oak", "audience": "private", "include_hidden": True}),
    ("search", {"query": "wiki/diary.md"}),
    ("read", {"name": "diary"}),
    ("read", {"name": "diary.md"}),
    ("read", {"name": "wiki/diary.md"}),
    ("links", {"name": "oak"}),
    ("context", {"query": "secret oak"}),
    ("context", {}),
]


def test_a_private_record_is_unreachable_by_search_id_link_or_packet(mount):
    _, answers = talk(mount, [*ROUTES, ("links", {"name": "diary"}), ("read", {"name": "none"})])
    assert not any("Secret" in answer.model_dump_json() for answer in answers)
    assert answers[-2].is_error
    assert answers[3].content[0].text.replace("diary", "none") == answers[-1].content[0].text


def test_the_same_routes_reach_it_when_the_owner_says_so(mount):
    _, answers = talk(mount, ROUTES, "--audience", "private")
    assert all("Secret" in answer.model_dump_json() for answer in answers)


def test_a_missing_mount_is_refused_before_serving(tmp_path):
    assert b"not a mount" in run("mcp", "--mount", tmp_path, expect=2).stderr
