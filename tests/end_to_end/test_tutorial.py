"""docs/tutorial.md, typed into a real shell. Each `console` block is run, and what it shows must be printed."""

import doctest
import os
import re
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from tests.manual.markdown import ROOT

END = "-- end of output --"
READ_FROM_THE_SCREEN = {"SESSION": r"(?m)^Verified: session (\w+)", "SEQ": r"(?m)^ +(\d+) .* Read done$"}
DIFFERS_BETWEEN_RUNS = r"(?m)(?<=session )\w{11}\b|\d{4}-\d\d-\d\d|^ +\d+ \d\d:\d\d:\d\d|(?<=seq )\d+"


def steps():
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", page))
    return [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", blocks)[1:]]


def type_in(shell, command):
    """The line after the command keeps its exit code for the next one."""
    shell.stdin.write(f"{command}\n(code=$?; echo '{END}'; exit $code)\n")
    shell.stdin.flush()
    lines = []
    while (line := shell.stdout.readline()) not in (f"{END}\n", ""):
        lines.append(line)
    return "".join(lines)


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    screen = ""
    with Popen(["bash"], stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True, env=env, cwd=tmp_path) as shell:
        for command, shown in steps():
            typed = re.sub(
                r"SESSION|SEQ", lambda name, at=screen: re.search(READ_FROM_THE_SCREEN[name[0]], at)[1], command
            )
            printed = type_in(shell, typed)
            screen += printed

            wanted, got = (re.sub(DIFFERS_BETWEEN_RUNS, "_", text) for text in (shown, printed))
            assert doctest.OutputChecker().check_output(wanted, got, doctest.ELLIPSIS), f"$ {typed}\n{printed}"

    assert screen.count("\nVerified: session") == 2
