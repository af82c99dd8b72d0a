import pytest

from tests.contracts.samples import pinned
from wakeline.contracts.envelope import EVENTS, decode


def is_kept(stored, read):
    """A field may be added, with a default. None may be lost or change its meaning without a new version."""
    if isinstance(stored, dict):
        return all(key in read and is_kept(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_kept, stored, read))
    return stored == read


def test_every_version_of_every_event_has_a_sample():
    versions = {(wire, version) for wire, kind in EVENTS.items() for version in range(1, kind.VERSION + 1)}

    assert {(sample["type"], sample["version"]) for sample in pinned()} == versions, "python -m tests.contracts.samples"


@pytest.mark.parametrize("sample", pinned(), ids=lambda sample: f"{sample['type']}-{sample['version']}")
def test_a_stored_event_opens_whole(sample):
    event = decode(sample["type"], sample["version"], sample["data"])

    assert sample["version"] < event.VERSION or is_kept(sample["data"], event.model_dump(mode="json"))


MISSING = "Some tools are missing. Work without them, and say so if it matters.\nNo a.\nNo b."
NOTES = "Your earlier steps were removed to make room. This is what you did:\n1. Bash(ls)\n   -> a.py"
CUT = "[... 1,200 characters left out ...]"


@pytest.mark.parametrize(
    ("wire", "stored", "field", "value"),
    [
        ("tool_completed", {}, "output_kind", "result"),
        ("tool_completed", {"tool": "submit_plan", "output": "Recorded."}, "output_kind", "receipt"),
        ("tool_completed", {"tool": "ask_user", "output": "Recorded."}, "output_kind", "result"),
        ("tool_completed", {"tool": "Glob", "output": "No files match."}, "output_kind", "no_match"),
        ("tool_completed", {"tool": "Glob", "output": "No such.txt"}, "output_kind", "result"),
        ("tool_completed", {"tool": "Grep", "output": "No matches."}, "output_kind", "no_match"),
        ("tool_completed", {"output": "a\n[Exit code 1]\n[A note]"}, "output_without_exit_code", "a\n[A note]"),
        ("tool_completed", {"output": "a\n[Exit code 2]"}, "output_without_exit_code", "a\n[Exit code 2]"),
        ("file_edited", {}, "clipped", False),
        ("file_edited", {"diff": f"-a\n{CUT}\n+b"}, "clipped", True),
        ("file_edited", {"diff": f"-a\n+{CUT}\n+b"}, "clipped", False),
        ("file_edited", {"diff": ""}, "clipped", True),
        ("user_message", {}, "missing_tools", ()),
        ("user_message", {"origin": "task", "text": MISSING}, "missing_tools", ("No a.", "No b.")),
        ("user_message", {"origin": "person", "text": MISSING}, "missing_tools", ()),
        ("context_compacted", {"notes": ""}, "summary", ""),
        ("context_compacted", {"notes": NOTES}, "summary", "1. Bash(ls)\n   -> a.py"),
        ("context_compacted", {"notes": f"{NOTES}\n\nYour to-do list:\n- x"}, "summary", "1. Bash(ls)\n   -> a.py"),
    ],
)
def test_what_version_1_held_only_in_words_is_upcast_to_a_field(wire, stored, field, value):
    (sample,) = (each for each in pinned() if (each["type"], each["version"]) == (f"agent.{wire}", 1))
    data = sample["data"] | stored

    event = decode(sample["type"], 1, data)

    assert getattr(event, field) == value and is_kept(data, event.model_dump(mode="json"))


def test_the_modules_that_a_release_documented_still_hold_events():
    released = (
        "session planner conductor coordination coder reviewer guardian memory workspace agent integrity board github"
    )
    assert {f"wakeline.contracts.{name}" for name in released.split()} <= {kind.__module__ for kind in EVENTS.values()}
