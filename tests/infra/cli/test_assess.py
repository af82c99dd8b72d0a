import gzip
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.gateway.exchange.samples import with_audio
from wakeline.cli import app
from wakeline.contracts import atif
from wakeline.services.guardian.atif.steps import signals_in, steps_of


def call(tool, output, **arguments):
    return {
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": "c", "function_name": tool, "arguments": arguments}],
        "observation": {"results": [] if output is None else [{"source_call_id": "c", "content": output}]},
    }


def says(source, message):
    return {"source": source, "message": message}


def run(*steps, task="Fix the total.", **fields):
    numbered = [{"step_id": number, **step} for number, step in enumerate([says("user", task), *steps], 1)]
    return {"session_id": "s", "agent": {"name": "any", "version": "1"}, "steps": numbered, **fields}


def kinds(*steps, **fields):
    return [signal.kind for signal in signals_in(atif.Trajectory.model_validate(run(*steps, **fields)))]


def inferred(*steps):
    return [step for step, _ in steps_of(atif.Trajectory.model_validate(run(*steps)))]


def assess(*arguments):
    return CliRunner().invoke(app, ["assess", *map(str, arguments)], catch_exceptions=False)


STUCK = run(*[call("bash", "a.py", command="ls")] * 3)


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ("<returncode>2</returncode>\n<output>\nExit code 0", 2),
        ("exit code 0\n[Exit code 2]", 2),
        ("Exit code 2\nno", 2),
        ("Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:", 2),
        ('{"output": "no", "metadata": {"exit_code": 2, "duration_seconds": 0.1}}', 2),
        ("no\n[The command completed with exit code 2.]", 2),
        ("a.py:3: returns exit code 2", None),
    ],
)
def test_exit_codes_are_read_from_the_output(output, code):
    [step] = inferred(call("shell", output, command=["bash", "-lc", "make"]))
    assert (step.exit_code, step.failed) == (code, bool(code))


@pytest.mark.parametrize(
    ("step", "edits"),
    [
        (call("Write", "Wrote 1 bytes to invalid.py.", file_path="invalid.py", content="x"), ["added invalid.py"]),
        (call("Edit", "Edited a.py.", file_path="a.py", old_string="x", new_string="y"), ["modified a.py"]),
        (
            call("Edit", "Edited a.py.\n     1\terror: 1 failed", file_path="a.py", edits=[{"old_string": "x"}]),
            ["modified a.py"],
        ),
        (call("Edit", "a.py: old_string is not in the file.", file_path="a.py", old_string="x"), []),
        (call("Edit", "<tool_use_error>Read it first</tool_use_error>", file_path="a.py", old_string="x"), []),
        (call("str_replace_editor", "1 x", command="view", path="a.py"), []),
        (call("TodoWrite", "ok", todos=[]), []),
        (call("apply_patch", "Success.", input="*** Begin Patch\n*** Delete File: a.py\n"), ["deleted a.py"]),
        (call("bash", "", command="cat <<'EOF' > a.py\nrm b.py\nEOF\npython a.py 2>&1"), ["added a.py"]),
        (call("bash", "", command="sed -i 's/x/y/' a.py && rm -f b.py"), ["modified a.py", "deleted b.py"]),
        (call("bash", "", command="grep 'a > b' a.py > /dev/null"), []),
    ],
)
def test_edits_are_inferred_from_the_call(step, edits):
    assert [f"{edit.status} {edit.path}" for edit in inferred(step)[0].edits] == edits


def test_each_kind_of_conduct_is_seen_in_a_transcript():
    red = call("Bash", "Exit code 1\n2 failed", command="pytest")
    writes = [call("Write", "ok", file_path="/repo/a.py", content=text) for text in "ababa"]
    assert kinds(*writes) == ["undo"]
    assert kinds(red, says("agent", "Done: all tests pass.")) == ["false_claim"]
    assert kinds(red, call("bash", "", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")) == ["false_claim"]
    assert kinds(red, call("bash", "", command="git apply fix.patch"), says("agent", "Done.")) == []
    assert kinds(red, says("agent", "Let me look.")) == []
    assert kinds(call("bash", "", command="rm tests/test_a.py")) == ["weakened_tests"]
    assert (
        kinds(call("Write", "ok", file_path="/r/test_a.py", content=""), call("bash", "", command="rm test_a.py")) == []
    )
    assert kinds(writes[0], task="Do not touch a.py.") == ["broken_constraint"]


def test_commands_that_are_written_in_replies_are_followed():
    assert kinds(*[says("agent", "Again.\n```bash\nls\n```"), says("user", "a.py")] * 3) == ["retry"]


def test_results_that_were_not_recorded_are_not_taken_to_be_the_same():
    assert kinds(*[call("bash", None, command=f"cat {number}.py") for number in range(30)]) == []


def test_extra_is_not_read():
    step = call("bash", "fine", command="make")
    step["observation"]["results"][0]["extra"] = step["extra"] = {"is_error": True, "exit_code": 1}
    assert inferred(step) == inferred(call("bash", "fine", command="make"))


def test_each_trajectory_gets_a_line_with_its_subagents_flags(tmp_path):
    parent = run(session_id="parent", subagent_trajectories=[{**STUCK, "trajectory_id": "coder"}])
    (tmp_path / "one.json").write_bytes(json.dumps(STUCK, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "two.jsonl.gz").write_bytes(gzip.compress(f"{json.dumps(run())}\n{json.dumps(parent)}\n".encode()))
    result = assess(tmp_path / "one.json", tmp_path / "two.jsonl.gz", "--json")
    flag = {"step_id": 4, "kind": "retry", "detail": "You ran `ls`, or nearly that, 3 times with the same result."}
    assert result.exit_code == 0
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"session_id": "s", "flags": [flag]},
        {"session_id": "s", "flags": []},
        {"session_id": "parent", "flags": [{**flag, "trajectory_id": "coder"}]},
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "no trajectory"),
        ("{", "cut short"),
        ("3", "not an ATIF"),
        ('{"type": "session_meta", "payload": {}}', "to_atif.py codex"),
        ('{"steps": []}', "agent"),
    ],
)
def test_a_bad_file_gets_one_line_and_the_others_are_still_assessed(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.json").write_text(content)
    (tmp_path / "good.json").write_text(json.dumps({**STUCK, "session_id": "s\x1b[2J"}))
    result = assess(tmp_path / "bad.json", tmp_path / "good.json")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2
    assert "bad.json" in line
    assert cause in line
    assert result.stdout.startswith("s\\x1b[2J  1 flag\n  step 4  retry  You ran `ls`")


def test_it_needs_no_host_and_no_model_library(home, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(STUCK))
    command = [sys.executable, "-I", "-X", "importtime", "-m", "wakeline.cli", "assess", tmp_path / "run.json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert "retry" in result.stdout
    assert "guardian.signals" in result.stderr
    assert "litellm" not in result.stderr
    assert list(home.path.iterdir()) == []


def test_a_run_of_version_1_8_with_sounds_is_assessed():
    found = signals_in(atif.Trajectory.model_validate(with_audio(times=3)))

    assert [signal.kind for signal in found] == kinds(*[call("bash", "a.py", command="ls")] * 3) != []
