from tests.contracts.samples import pinned
from tests.gateway.dashboard.transcripts import completed, edited, said, used
from tests.gateway.story import created, envelopes, note, started
from wakeline.cli.terminal.timeline import progress_line
from wakeline.gateway.views.narration import narrate
from wakeline.gateway.views.wording import DETAIL, HEADLINE, TRACE


def test_every_stored_event_can_be_narrated_and_one_of_a_newer_version_is_named():
    (blank,) = envelopes(note(""))
    for sample in pinned():
        stored = {name: sample[name] for name in ("type", "version", "data")}
        line = narrate(blank.model_validate(dict(blank) | stored), TRACE)
        assert line is None or line.words, sample["type"]

    newer = blank.model_validate(dict(blank) | {"version": 99, "data": {}})
    assert narrate(newer).words == "MESSAGE_SENT, from a newer Wakeline"


def test_each_level_adds_to_the_one_before():
    history = envelopes(started(), created("T1"), said("Hi"), used("1", command="ls"), completed("1"), edited("1"))

    def shown(level):
        return [line.about(line.task_id) for each in history if (line := narrate(each, level))]

    assert shown(HEADLINE) == ["T1: modified calc.py (+1 -1)"]
    assert shown(DETAIL)[:4] == [
        "Session started on /project",
        "T1: task created: A task",
        "T1: coder-1 said",
        "T1: Bash ls",
    ]
    assert set(shown(TRACE)) - set(shown(DETAIL)) == {"T1: Bash done"}


def test_outside_text_cannot_steer_the_terminal():
    (message,) = envelopes(note("[red]a\n\x1b[2J\u202e", "T1"))

    assert progress_line(message, None)[0] == r"T1: message from test: [red]a \x1b[2J\u202e"


def test_a_final_suite_that_cannot_start_is_not_said_to_fail():
    (blank,) = envelopes(note(""))
    sample = next(each for each in pinned() if each["type"] == "FINAL_JUDGED" and each["data"]["test"])
    judgement = sample["data"]["judgement"] | {"suite_green": False, "evidence": None}

    def words(cannot_run):
        data = sample["data"] | {"judgement": judgement, "test": sample["data"]["test"] | {"cannot_run": cannot_run}}
        stored = {"type": sample["type"], "version": sample["version"], "data": data}
        return narrate(blank.model_validate(dict(blank) | stored)).words

    assert words(None) == "The whole suite does not pass"
    assert words("No module named pytest") == "The whole suite cannot run"
