import gzip
import json

import pytest

from tests.gateway.exchange.samples import NOW, lines, load, reply, run, shell, with_audio
from wakeline.contracts.base import Refused
from wakeline.contracts.store import MAX_APPEND_BYTES
from wakeline.gateway.exchange import files


@pytest.fixture
def convert():
    def convert(trajectory, **options):
        (bundle,) = load(lines(trajectory), **options)
        return bundle

    return convert


def events(bundle, wire):
    return [envelope.event for envelope in bundle.envelopes if envelope.type == wire]


def test_a_run_becomes_the_usual_transcript(convert):
    metrics = {"prompt_tokens": 100, "completion_tokens": 7, "cached_tokens": 60, "cost_usd": 0.25}
    result = {"source_call_id": "c", "content": "<returncode>2</returncode>"}
    bundle = convert(run(reply(shell("c"), results=[result], reasoning_content="Hm.", metrics=metrics)))

    assert [envelope.type.removeprefix("agent.") for envelope in bundle.envelopes] == [
        *("RUN_IMPORTED", "started", "user_message", "model_replied"),
        *("thinking", "message", "tool_use", "tool_completed"),
    ]
    (replied,), (completed,) = events(bundle, "agent.model_replied"), events(bundle, "agent.tool_completed")
    assert (bundle.beginning.goal, bundle.beginning.agent) == ("Fix the café", "other 2")
    assert (replied.usage.input_tokens, replied.usage.cache_read_tokens, replied.cost_usd) == (100, 60, 0.25)
    assert (completed.call_id, completed.exit_code, completed.is_error) == ("2.1", 2, True)


def test_no_cost_or_model_call_is_invented(convert):
    bundle = convert(run(reply(), reply(shell("c"), llm_call_count=0), final_metrics={"total_cost_usd": 3}))

    assert [replied.cost_usd for replied in events(bundle, "agent.model_replied")] == [None]
    assert (len(events(bundle, "agent.tool_use")), events(bundle, "agent.tool_completed")) == (1, [])


@pytest.mark.parametrize(
    "save",
    [
        lambda data: json.dumps(data, indent=2, sort_keys=True, ensure_ascii=False).encode(),
        lambda data: json.dumps(data, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda data: json.dumps(data, ensure_ascii=False).encode("utf-16"),
        lambda data: json.dumps([data]).encode(),
        lambda data: gzip.compress(b"\n" + lines(data) + b"\n"),
    ],
)
def test_a_run_is_the_same_session_however_it_was_saved(convert, tmp_path, save):
    (bundle,) = load(save(run()))

    assert [each.id for each in bundle.envelopes] == [each.id for each in convert(run()).envelopes]
    assert bundle.session_id != convert(run(notes="Another.")).session_id


def test_a_step_with_no_time_takes_the_nearest_one_or_that_of_the_import(convert):
    timed = convert(run(reply(timestamp="2025-03-01T12:00:00+02:00"), reply()))

    assert {envelope.time.isoformat() for envelope in timed.envelopes} == {"2025-03-01T10:00:00+00:00"}
    assert {envelope.time for envelope in convert(run()).envelopes} == {NOW}


@pytest.mark.parametrize(
    ("calls", "results", "completed", "heard"),
    [
        ("a", [(None, "x"), (None, "y")], {"2.1": "x\ny"}, []),
        ("ab", [(None, "x"), (None, "y")], {"2.1": "x", "2.2": "y"}, []),
        ("ab", [("b", "y"), (None, "x")], {"2.1": "x", "2.2": "y"}, []),
        ("aa", [("a", "x"), ("a", "y")], {"2.1": "x", "2.2": "y"}, []),
        ("ab", [(None, "x")], {}, ["x"]),
        ("", [(None, "x")], {}, ["x"]),
    ],
)
def test_a_result_goes_to_a_call_only_beyond_doubt(convert, calls, results, completed, heard):
    results = [{"source_call_id": id, "content": content} for id, content in results]
    bundle = convert(run(reply(*map(shell, calls), results=results)))

    assert {each.call_id: each.output for each in events(bundle, "agent.tool_completed")} == completed
    assert [each.text for each in events(bundle, "agent.user_message")[1:]] == heard


def test_awkward_text_fits_the_log_and_stays_whole_in_the_original(convert):
    image = {"type": "image", "source": {"media_type": "image/png", "path": "shot.png"}}
    message = [{"type": "text", "text": "a\0b\ud800"}, image]
    huge = "head" + "\x01" * 1_000_000 + "tail"
    trajectory = run(reply(shell("c", huge), results=[{"content": huge}], message=message))
    bundle = convert(trajectory)

    assert events(bundle, "agent.message")[0].text == "a\ufffdb\ufffd\n[image: shot.png]"
    output = events(bundle, "agent.tool_completed")[0].output
    assert (output[:4], output[-4:], "characters left out" in output) == ("head", "tail", True)
    assert max(len(envelope.model_dump_json().encode()) for envelope in bundle.envelopes) < MAX_APPEND_BYTES
    assert json.loads(bundle.blobs[bundle.beginning.original]) == trajectory


def test_a_known_secret_is_in_no_event_and_no_blob(convert):
    secret = 'hunter2-"é"-hunter2'
    bundle = convert(run(reply(shell("c", f"echo {secret}"), message=secret)), secrets=[secret])

    stored = b"".join([*bundle.blobs.values(), *(each.model_dump_json().encode() for each in bundle.envelopes)])
    assert b"hunter2" not in stored
    assert b"echo [secret]" in stored


def test_an_embedded_subagent_gets_its_own_transcript(convert):
    result = {"source_call_id": "c", "content": "Found.", "subagent_trajectory_ref": [{"trajectory_id": "scout"}]}
    embedded = [run(trajectory_id="scout"), run(trajectory_id="../x")]
    bundle = convert(run(reply(shell("c"), results=[result]), subagent_trajectories=embedded))

    started = [(each.agent_id, each.parent_id) for each in events(bundle, "agent.started")]
    assert started == [("main", None), ("scout", "main"), ("agent3", "main")]
    assert [each.subagent_id for each in events(bundle, "agent.subagent_invoked")] == ["scout"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "file1: the file holds no session"),
        (b"\x89PNG\r\n", "file1, line 1: not UTF-8"),
        (lines({"name": "a package"}), "line 1: neither the start of a Wakeline archive nor an ATIF trajectory"),
        (lines({"type": "queue-operation", "sessionId": "a"}), "to_atif.py claude FILE"),
        (lines({"type": "summary", "leafUuid": "a"}), "a Claude Code transcript"),
        (lines({"type": "file-history-snapshot", "snapshot": {}}), "a Claude Code transcript"),
        (lines([{"type": "system", "subtype": "init", "session_id": "a"}]), "a Claude Code transcript"),
        (lines({"type": "session_meta", "payload": {}}) + b'{"cut', "to_atif.py codex FILE"),
        (lines({"type": "thread.started", "thread_id": "a"}), "a Codex transcript"),
        (lines(run(), run())[:-40], "line 2: the JSON that begins here is cut short"),
        (lines(run(), run()) + b"{oops}\n", "line 3: not valid JSON"),
        (gzip.compress(lines(run()))[:-20], "the gzip data is cut short"),
        (b"[" * 100_000, "nested more than 100 deep"),
        (lines(run(schema_version="ATIF-v2.0")), "reads ATIF-v1.x, not 'ATIF-v2.0'"),
        (lines([run(), run(reply(step_id=5))]), "item 2: steps: step 2 has the step_id 5"),
        (lines(run(reply(timestamp="noon"))), "steps.1.timestamp: 'noon' is not an ISO 8601 time"),
        (lines(run(reply(results=[{"source_call_id": "z"}]))), "the call 'z', which is not in its step"),
        (lines(run(reply(metrics={"cost_usd": float("nan")}))), "steps.1.metrics.cost_usd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_with_its_cause_and_place(content, cause):
    with pytest.raises(Refused) as refusal:
        load(content)

    assert cause in refusal.value.detail


def test_the_size_limit_counts_all_files_once_decompressed(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    padded = gzip.compress(lines(run()) + b" " * 600_000)

    with pytest.raises(Refused, match="file2: one import takes at most 1 MiB"):
        load(padded, padded)


def test_a_sound_of_version_1_8_is_named_and_not_opened(convert):
    (completed,) = events(convert(with_audio()), "agent.tool_completed")

    assert completed.output == "Heard:\n[audio: call.wav]"
