import subprocess
import sys

import pytest

from wakeline.contracts.check_results import CommandResult
from wakeline.services.kit.agents.trials import fault_of
from wakeline.services.workspace.checks.runner_output import why_not_executed

PYTHON = f"{sys.executable} -S"


def fault(command, folder):
    (folder / "broken.py").write_text("def (")
    (folder / "reads.py").write_text("open('settings.ini')")
    (folder / "parses.py").write_text("eval('(')")
    (folder / "typo.py").write_text("nothing")
    ran = subprocess.run(
        ["bash", "-c", command], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    cannot_run = why_not_executed(ran.returncode, ran.stdout)
    result = CommandResult(
        command=command, exit_code=ran.returncode, seconds=0, output=ran.stdout, cannot_run=cannot_run
    )
    return fault_of(command, result)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("true", "it passes"),
        ("no-such-program", "could not be run"),
        ("no-such-program | grep -q x", "it needs no-such-program"),
        ("if true; then", "a mistake of its own"),
        ("echo 'open", "a mistake of its own"),
        ("PYTHON -c 'assert ('", "a mistake of its own"),
        ("PYTHON - <<E\nif 1:\npass\nE", "a mistake of its own"),
        ("PYTHON -c 'assert add(1, 1)'", "a mistake of its own"),
        ("PYTHON scratch/probe.py", "could not be run"),
        ("PYTHON -c 'import probe'", "it needs probe"),
        ("PYTHON -c 'open(\"scratch/in.txt\")'", "it needs scratch/in.txt"),
        ("diff expected.txt broken.py", "it needs expected.txt"),
        ("cd scratch && true", "it needs scratch"),
        ("test '[secret]' = x", "a secret"),
    ],
)
def test_a_command_that_fails_for_its_own_reasons_is_no_counterexample(command, words, tmp_path):
    assert words in fault(command.replace("PYTHON", PYTHON), tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "test -e promised.txt",
        "timeout 0.01 sleep 5",
        "PYTHON -c 'assert 1 == 2'",
        "PYTHON -c 'import broken'",
        "PYTHON -c 'import reads'",
        "PYTHON -c 'import typo'",
        "PYTHON -c 'import parses'",
    ],
)
def test_a_fault_of_the_code_under_review_is_a_counterexample(command, tmp_path):
    assert not fault(command.replace("PYTHON", PYTHON), tmp_path)


@pytest.mark.parametrize(
    ("command", "output", "words"),
    [
        ("pytest t.py::test_mine", "ERROR: not found: /r/t.py::test_mine\n\nno tests ran in 0.01s", "it needs a test"),
        ("pytest -k mine", "==== 2 deselected in 0.01s ====", "it needs a test"),
        ("npm run probe", 'npm error Missing script: "probe"', "it needs probe"),
        ("make probe", "make: *** No rule to make target 'probe'.  Stop.", "it needs probe"),
        ("node -e 'add(1)'", "[eval]:1\nadd(1)\n^\n\nReferenceError: add is not defined", "a mistake of its own"),
        ("pytest -k add", "==== 1 failed, 2 deselected in 0.01s ====", ""),
        ("make", "make: *** No rule to make target 'calc.o', needed by 'calc'.  Stop.", ""),
        ("node -e 'require(\"./c\")'", "/r/c.js:1\nb\n^\n\nReferenceError: b is not defined", ""),
    ],
)
def test_other_tools_say_whether_the_command_or_the_code_is_at_fault(command, output, words):
    found = fault_of(command, CommandResult(command=command, exit_code=1, seconds=0, output=output))

    assert words in found and bool(found) == bool(words)


def test_a_command_that_runs_out_of_time_is_no_counterexample():
    assert "out of time" in fault_of(
        "c", CommandResult(command="c", exit_code=137, timed_out=True, seconds=9, output="")
    )
