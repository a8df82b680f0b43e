import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as api
from hotmem_pack.lifecycle import audience_of

SAMPLE = SAMPLES / "pmp"
OUTPUTS = [json.loads(line) for data in read_tree(SAMPLE).values() for line in data.splitlines()]
TEAM_NOTE = "Tuesday's round leaves at half past five."


def message(name="m", **more):
    sent = {"id": name, "sender_slug": "ann", "content": name, "context_explanation": "why"}
    return {**sent, "delivery_status": "unread", **more}


def inbox(slug, *messages, has_more=False):
    return {"ok": True, "slug": slug, "unread_count": 1, "messages": messages, "has_more": has_more}


def read(source):
    report = api.Report()
    return {r.fact_text or r.fact_summary: r for r in api.read(source, report=report)}, report


def states(record):
    return {who: r["delivery_status"] for who, r in record.pack["native"]["receipts"].items()}


def requests(source, output, **options):
    report = api.export(source, "pmp", output, **options)
    return [json.loads(line) for line in output.read_bytes().splitlines()], report


def test_the_sample_gives_every_kind_and_all_are_private():
    records, _ = read(SAMPLE)
    roles = api.inspect(SAMPLE).counts["role"]
    assert roles == {"agent": 3, "message": 3, "memory": 2, "team": 1}
    assert {audience_of(record) for record in records.values()} == {"private"}
    assert states(records[TEAM_NOTE]) == {"driver": "acknowledged", "packer": "unread"}
    handoff = records["Take over the harbour stops."]
    assert handoff.pack["title"] == "handoff from planner to driver"
    assert handoff.pack["native"]["fields"]["thread_id"].endswith("d2")
    ids = {record.id for record in records.values()}
    assert [link["rel"] for link in handoff.pack["links"]] == ["sender", "recipient", "references"]
    assert all(link["id"] in ids for link in handoff.pack["links"])


@pytest.mark.parametrize("name", [*read_tree(SAMPLE), "notifications", "notifications/packer"])
def test_each_saved_file_is_detected_alone(name):
    assert api.inspect(SAMPLE / name).format == "pmp"


def test_a_list_with_a_next_page_is_reported_as_partial(tmp_path):
    first = inbox("bo", message("one"), has_more=True)
    [warning] = run_json("inspect", write_jsonl(tmp_path / "a.json", [first]))["warnings"]
    assert warning["code"] == "partial" and warning["where"].endswith("a.json:1")
    assert not read(write_jsonl(tmp_path / "b.json", [first, inbox("bo", message())]))[1].warnings
    assert [warning.code for warning in read(SAMPLE / "memories.jsonl")[1].warnings] == ["partial"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_stale_log_does_not_undo_a_reading(tmp_path, step):
    logged = {"event": "pmp_message", "agent_slug": "bo", "observed_at": "", "message": message()}
    ack = {"ok": True, "message_id": "m", "delivery_status": "acknowledged"}
    test = {**logged, "event": "pmp_notification_test", "message": message("notification-test")}
    records, _ = read(write_jsonl(tmp_path / "a.json", [logged, ack, logged, test][::step]))
    assert list(records) == ["m"]
    assert states(records["m"]) == {"bo": "acknowledged"}


def test_two_agents_logs_do_not_overwrite_or_remove_each_other(tmp_path):
    for slug in ("bo", "cy"):
        event = {"event": "pmp_message", "agent_slug": slug, "observed_at": ""}
        (tmp_path / slug).mkdir()
        log = [{**event, "message": message(recipient_team_id="t")}]
        report = api.hydrate(write_jsonl(tmp_path / slug / "events.ndjson", log), tmp_path / "m")
        assert (report.loaded, report.updated, report.removed) == (1, 0, 0)


def test_the_same_memory_recalled_another_day_is_the_same_record(tmp_path):
    digests = set()
    for age in (1, 2):
        hit = {"id": "1", "text": "x", "age_days": age, "similarity": age / 10}
        saved = write_jsonl(tmp_path / "a.json", [{"ok": True, "query": "", "memories": [hit]}])
        digests.add(api.inspect(saved).digest)
    assert len(digests) == 1


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(json.dumps(output, indent=2, sort_keys=True) for output in OUTPUTS),
        "\ufeff" + json.dumps(OUTPUTS, indent=4).replace("\n", "\r\n"),
        json.dumps(OUTPUTS),
    ],
    ids=["pretty", "windows", "array"],
)
def test_any_layout_of_the_outputs_gives_the_same_records(tmp_path, text):
    write_tree(tmp_path, {"pmp.json": text})
    assert api.inspect(tmp_path / "pmp.json").digest == api.inspect(SAMPLE).digest


def test_secrets_in_the_clients_folder_are_never_read(tmp_path):
    home = Path(shutil.copytree(SAMPLE, tmp_path / ".icog"))
    secret = json.dumps({"api_key": "SECRET", "agents": [{"slug": "SECRET", "agent_type": "x"}]})
    names = ("credentials.json", "copy.json", "notifications/packer/state.json", "history")
    write_tree(home, dict.fromkeys(names, secret))
    result = run("import", home)
    assert len(result.stdout.splitlines()) == 9
    assert b"SECRET" not in result.stdout + result.stderr
    assert b"API key" in run("import", home / "credentials.json", "--from", "pmp", expect=2).stderr


def test_a_cut_line_is_one_invalid_record_and_failures_are_warnings(tmp_path):
    lines = [json.dumps(inbox("bo", message())), '{"ok":true,"slug":"bo","mess', '{"ok":false}']
    records, report = read(write_tree(tmp_path, {"a.json": "\n".join(lines)}))
    assert list(records) == ["m"]
    assert [problem.where for problem in report.problems] == ["a.json:2"]
    assert [warning.code for warning in report.warnings] == ["failed-command"]


def test_damaged_input_changes_nothing(tmp_path):
    write_tree(tmp_path, {"a.json": json.dumps(inbox("bo", message()), indent=2)[:-30]})
    result = run("hydrate", tmp_path / "a.json", "--mount", tmp_path / "m", expect=2)
    assert b"not valid JSON" in result.stderr and not (tmp_path / "m").exists()


def references(value):
    if isinstance(value, dict) and "$ref" in value:
        return [value["$ref"]]
    children = value.values() if isinstance(value, dict) else value
    return [r for c in children for r in references(c)] if isinstance(value, dict | list) else []


def test_requests_come_in_an_order_that_can_be_replayed(tmp_path):
    api.pack(SAMPLE, tmp_path / "p.hmpack")
    api.clone(tmp_path / "p.hmpack", tmp_path / "mount")
    sql(
        tmp_path / "mount", "UPDATE memories SET fact_text = 'Edited.' WHERE fact_text LIKE 'Take%'"
    )
    listed, report = requests(tmp_path / "mount", tmp_path / "out.jsonl")
    routes = [request["path"].rpartition("/")[2] for request in listed]
    assert routes[:4] == ["register", "register", "register", "teams"]
    assert sorted(routes[4:7]) == ["remember", "remember", "share"]
    assert routes[7:] == ["message", "ack", "handoff", "message"]
    made = set()
    for request in listed:
        assert set(references(request)) <= made
        made.add(request.get("ref"))
    assert listed[-2]["body"]["active_task_summary"] == "Edited."
    assert listed[-1]["body"]["thread_id"] == {"$ref": listed[7]["ref"], "key": "thread_id"}
    assert (report.written, report.losses["id"]) == (9, 9)
    assert not (tmp_path / "out.jsonl").stat().st_mode & 0o077


def test_requests_read_back_with_texts_states_and_links(tmp_path):
    first, _ = requests(SAMPLE, tmp_path / "one.jsonl")
    before, after = read(SAMPLE)[0], read(tmp_path / "one.jsonl")[0]
    assert before.keys() == after.keys()
    assert states(after[TEAM_NOTE]) == {"driver": "acknowledged"}
    second, _ = requests(tmp_path / "one.jsonl", tmp_path / "two.jsonl")
    assert sorted(map(json.dumps, first)) == sorted(map(json.dumps, second))


def test_private_memories_get_an_owner_and_dead_ones_are_withheld(tmp_path):
    private = {"metadata": {"pack": {"v": 1, "audience": "private"}}}
    facts = [{"fact_text": "a", "namespace": name, **private} for name in ("ann", "Ann", "安")]
    facts += [{"fact_text": "open"}, {"fact_text": "dead", "promotion_state": "ARCHIVED"}]
    source = write_jsonl(tmp_path / "in.jsonl", facts)
    listed, report = requests(source, tmp_path / "out.jsonl")
    owners = [request["body"].get("agent_slug") for request in listed[3:]]
    assert owners[0] == "ann" and len(set(owners)) == 4 and owners[3] is None
    assert {request["body"]["name"] for request in listed[:3]} == set(owners[:3])
    assert report.withheld_for == {"hidden": 1}
    listed, _ = requests(source, tmp_path / "mine.jsonl", settings={"agent": "My Bot"})
    assert {request["body"]["agent_slug"] for request in listed[1:]} == {"my-bot"}


def test_a_message_with_no_known_recipient_is_withheld(tmp_path):
    thread = {"ok": True, "thread_id": "t", "messages": [message(recipient_agent_id="9")]}
    _, report = requests(write_jsonl(tmp_path / "a.json", [thread]), tmp_path / "out.jsonl")
    assert (report.written, report.withheld) == (0, 1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.text("a/", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "$ref"]), inner)
    ),
)


def damage(value, data):
    """The value with one part, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or not data.draw(st.integers(0, 5)):
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = damage(value[key], data)
    return changed


@given(st.data())
def test_no_value_gives_a_traceback(data):
    with tempfile.TemporaryDirectory() as folder:
        outputs = OUTPUTS + requests(SAMPLE, Path(folder, "requests.jsonl"))[0]
        damaged = [damage(output, data) for output in outputs]
        source = write_jsonl(Path(folder, "in.json"), [*damaged, inbox("bo", message())])
        assert requests(source, Path(folder, "out.jsonl"), format="pmp")[1].written


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_any_text_returns_from_a_list_of_requests(texts):
    with tempfile.TemporaryDirectory() as folder:
        source = write_jsonl(Path(folder, "in.jsonl"), [{"fact_text": text} for text in texts])
        requests(source, Path(folder, "out.jsonl"))
        assert list(read(Path(folder, "out.jsonl"))[0]) == texts
