"""A project's suite, run once by its contributors' command and once by `wakeline check`."""

import asyncio
import json
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.benchmarks.contenders import wakeline_program
from tests.benchmarks.environments.reports import read_reports
from tests.benchmarks.machine import host_of, outlast_host
from tests.benchmarks.verdicts.outside import append_line, finish, read_lines

SECONDS = 1200
KEPT_OUTPUT = 3000

NAMESPACES = ("unshare", "--map-current-user", "--keep-caps", "--mount", "--net")
# The suite sees the clone at its own path, as an editable install needs, and writes only to a layer above it.
CONFINE = """set -e
ip link set lo up
mkdir "$2/upper" "$2/work"
mount -t overlay overlay -o "userxattr,lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$1"
cd "$1"
exec setpriv --ambient-caps=-all bash -o pipefail -c "$3"
"""


@dataclass(frozen=True)
class Run:
    command: str | None = None
    exit: int | None = None
    seconds: float = 0
    tests: list[list[str]] = field(default_factory=list)
    """Each test's status, then the parts of its name."""
    output: str = ""


def run_outside(project):
    """A run that named tests is kept beside the clone, until its commit, command or variables change."""
    record = project.path.with_name(f"{project.name}.outside.jsonl")
    key = [project.clone.git("rev-parse", "HEAD"), project.command, project.variables]
    if kept := [line["run"] for line in read_lines(record) if line["key"] == key]:
        return Run(**kept[-1])
    with tempfile.TemporaryDirectory() as layers, tempfile.TemporaryDirectory() as reports:
        command = [*NAMESPACES, "sh", "-c", CONFINE, "sh", project.path, layers, project.command]
        began = time.monotonic()
        code, output, errors = finish(command, SECONDS, env=project.shell | {"REPORTS": reports})
        seconds = round(time.monotonic() - began, 1)
        run = Run(project.command, code, seconds, read_reports(Path(reports)), (output + errors)[-KEPT_OUTPUT:])
    if not run.tests:
        sys.exit(f"{run.output}\n{project.name}'s own command left no report of any test in $REPORTS.")
    append_line(record, {"key": key, "run": asdict(run)})
    return run


def run_inside(project):
    """The base's run, in a `check` of a commit that adds a page of documentation. An empty one would be refused."""
    clone = project.clone
    commit = clone.edited("HEAD", {"BENCHMARK.md": b"A change that no test sees.\n"})
    command = [wakeline_program(), "check", commit, "--base", "HEAD", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        try:
            with clone.reachable(commit):
                shell = project.shell | {"WAKELINE_HOME": folder}
                _, output, errors = finish(command, SECONDS, cwd=project.path, env=shell)
            if not (test := result_at(clone.git("rev-parse", "HEAD^{tree}"), output)):
                return Run(output=errors[-KEPT_OUTPUT:])
            tests = asyncio.run(stored_tests(home, test["results"])) if test["results"] else []
            return Run(test["command"], test["exit_code"], test["seconds"], tests, test["output"][-KEPT_OUTPUT:])
        finally:
            outlast_host(home)


def result_at(tree, printed):
    events = (json.loads(line) for line in printed.split("\n") if line)
    checks = (event["data"] for event in events if event.get("type") == "CHECKS_COMPLETED")
    return next((check["test"] for check in checks if (check["tree"], check["purpose"]) == (tree, "suite")), None)


async def stored_tests(home, digest):
    async with host_of(home) as host:
        results = json.loads(await host.client.blob_text(digest))
    return [[status, name] for name, status in results["tests"].items()]
