"""`wakeline eval` with scripted coders whose scores are known: `python -m tests.benchmarks.evals CLONES`.

CLONES is a folder of git clones, each with its dependencies installed. A clone may name its test command in
`git config wakeline.test`. It fails unless the real change solves every task, and the other coders none.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.contenders import wakeline_program
from tests.benchmarks.machine import outlast_host
from tests.benchmarks.verdicts.history import Clone, is_test
from tests.support.crew import APPROVE, SILENT, bash, finish, part_of, plan, task, write
from tests.support.repositories import git
from tests.support.scripted_model import ScriptedModel

SHARES = {"real-change": 1, "nothing": 0, "empty-tests": 0}
CONFIG = "".join(f'[prices."openai/{name}"]\ninput = 1\noutput = 4\n' for name in SHARES)


class Coders:
    """The model's name says which coder it plays. A session's base says which commit it is for."""

    def __init__(self, clone, environ):
        self.clone, self.environ, self.bases = clone, environ, {}

    def __call__(self, asked):
        match part_of(asked):
            case "plan":
                return plan(task("T1"))
            case "review" | "gate":
                return APPROVE
            case ("coder", _):
                steps = self.steps(asked.model, asked.session)
                return steps[asked.turn] if asked.turn < len(steps) else finish()
        return SILENT

    def steps(self, coder, session):
        if coder == "nothing":
            return []
        commit = self.commit_of(session)
        if coder == "real-change":
            patch = git(self.clone.path, "diff", "--binary", f"{commit}^", commit)
            return [bash(f"git apply <<'END_OF_PATCH'\n{patch}\n\nEND_OF_PATCH")]
        # It passes its own checks, so only the judge can catch it.
        tests = [path for path in self.clone.changed(f"{commit}^", commit) if is_test(path) and path.endswith(".py")]
        return [write(path, "def test_nothing():\n    pass\n") for path in tests] + [write("NOTES.md", "Done.\n")]

    def commit_of(self, session):
        if session not in self.bases:
            lines = wakeline(self.environ, "events", session).stdout.splitlines()
            self.bases[session] = json.loads(lines[0])["data"]["repository"]["base_commit"]
        line = git(self.clone.path, "rev-list", "--first-parent", "HEAD").split()
        return line[line.index(self.bases[session]) - 1]


def wakeline(environ, *arguments):
    command = [wakeline_program(), *map(str, arguments)]
    return subprocess.run(command, env=environ, input="", stdout=subprocess.PIPE, text=True, check=False)


def evaluate(clone, home, last, coders):
    home.mkdir(parents=True)
    (home / "config.toml").write_text(CONFIG)
    environ = {name: value for name, value in os.environ.items() if not name.startswith("WAKELINE_")}
    options = [f"--model=openai/{name}" for name in coders]
    if test := clone.named_command:
        options += ["--test", test]
    with ScriptedModel(Coders(clone, environ)) as model:
        environ |= {"WAKELINE_HOME": str(home), "OPENAI_API_BASE": model.url, "OPENAI_API_KEY": "sk-scripted-coders"}
        done = wakeline(environ, "eval", "--repo", clone.path, "--last", last, "--json", *options)
    outlast_host(home)
    if done.returncode:
        sys.exit(f"{clone.name}: eval exited with {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=lambda text: Path(text).resolve(), metavar="CLONES")
    parser.add_argument("--last", type=int, default=5, metavar="N", help="tasks from each clone (5)")
    parser.add_argument("--project", action="append", metavar="NAME", help="only this clone; may be repeated")
    parser.add_argument("--coder", action="append", choices=SHARES, help="only this coder; may be repeated")
    parser.add_argument("--homes", type=Path, metavar="DIR", help="keep each clone's home folder here, for replays")
    given = parser.parse_args()
    names = sorted(path.parent.name for path in given.clones.glob("*/.git"))
    if not names or not set(given.project or ()) <= set(names):
        parser.error(f"the clones in {given.clones} are: {', '.join(names) or 'none'}")
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.project or names:
            began, home = time.monotonic(), (given.homes or Path(scratch)).resolve() / name
            result = evaluate(Clone(given.clones / name), home, given.last, given.coder or SHARES)
            seconds = time.monotonic() - began
            print(f"{name}: {result['tasks']} tasks, {len(result['skipped'])} commits passed over, {seconds:.0f} s")
            for score in result["scores"]:
                coder = score["setup"].removeprefix("openai/")
                print("  {}: solved {solved}, verified {verified}, wrongly {wrongly_verified}".format(coder, **score))
                faults += [f"{name}: {coder} scored {score['share']}"] * (score["share"] != SHARES[coder])
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
