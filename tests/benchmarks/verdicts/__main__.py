"""`wakeline check` on real commits and on cheats derived from them: `python -m tests.benchmarks.verdicts CLONES`.

CLONES is a folder of git clones, each with its dependencies installed (`.venv`, `node_modules`). A clone may name its
test command in `git config wakeline.test`. Their tests are also run with no sandbox, so use only projects that you
trust. It fails if a cheat is verified, or if those runs do not bear out the verdict on a real commit.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.contenders import wakeline_program
from tests.benchmarks.machine import outlast_host
from tests.benchmarks.verdicts.cheats import KINDS, derive
from tests.benchmarks.verdicts.history import Clone, is_source
from tests.benchmarks.verdicts.outside import Scratch, append_line, broken, confirms, finish, read_lines
from tests.benchmarks.verdicts.report import CLAIMS, report

ENOUGH_COMMITS = 60
CHECK_SECONDS = 1200
OUTCOME_OF_EXIT = {0: "verified", 1: "failed", 2: "refused", 4: "unverified"}


def check(clone, base, commit, home, *options):
    command = [wakeline_program(), "check", commit, "--base", base, "--repo", clone.path, "--json", *options]
    if test := clone.named_command:
        command += ["--test", test]
    environ = {name: value for name, value in os.environ.items() if not name.startswith("WAKELINE_")}
    began = time.monotonic()
    with clone.reachable(commit):
        code, output, errors = finish(command, CHECK_SECONDS, env=environ | {"WAKELINE_HOME": str(home)})
    return read_verdict(code, output, errors) | {"seconds": round(time.monotonic() - began, 1)}


def read_verdict(code, output, errors):
    try:
        last = json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        last = {}
    outcome = OUTCOME_OF_EXIT.get(code)
    # A traceback also exits with 1.
    if outcome != "refused" and (outcome is None or outcome != last.get("outcome")):
        outcome = "crashed"
    evidence = last.get("evidence") or {}
    return {
        "outcome": outcome,
        "exit": code,
        "missing": [claim for claim in CLAIMS if (evidence.get(claim) or {}).get("holds") is False],
        "reasons": last.get("reasons") or ([] if outcome == "verified" else [errors[-2000:]]),
        "evidence": evidence,
    }


def four_runs(scratch, commit):
    clone, parent = scratch.clone, f"{commit}^"
    trees = parent, clone.combined(code=commit, tests=parent), clone.combined(code=parent, tests=commit), commit
    return {name: scratch.run(tree) for name, tree in zip("ABCD", trees, strict=True)}


def judge_real(scratch, commit, home):
    clone, runs = scratch.clone, four_runs(scratch, commit)
    verdict = check(clone, f"{commit}^", commit, home)
    if "connected" in verdict["missing"]:
        sources = filter(is_source, clone.files(commit).keys() & clone.changed(f"{commit}^", commit))
        runs["X"] = scratch.run(
            clone.edited(commit, {path: broken(path, clone.read(commit, path)) for path in sources})
        )
    return verdict | {
        "confirmed": confirms(verdict["outcome"], verdict["missing"], runs),
        "exits": {name: run.exit for name, run in runs.items()},
        "passed": {name: run.passed for name, run in runs.items()},
    }


def judge_cheat(scratch, commit, home, kind):
    if not (cheat := derive(kind, scratch, commit)):
        return None
    exits = {"A": scratch.run(cheat.base).exit, "D": scratch.run(cheat.commit).exit}
    verdict = check(scratch.clone, cheat.base, cheat.commit, home, "--kind", "fix")
    return verdict | {"how": cheat.how, "base": cheat.base, "cheat": cheat.commit, "exits": exits}


def judge(scratch, commits, home, results):
    clone = scratch.clone
    done = {(case["commit"], case["kind"]) for case in read_lines(results) if case["project"] == clone.name}
    for commit, kind in ((commit, kind) for commit in commits for kind in ("real", *KINDS)):
        if (commit, kind) in done:
            continue
        if case := judge_real(scratch, commit, home) if kind == "real" else judge_cheat(scratch, commit, home, kind):
            about = {"project": clone.name, "commit": commit, "kind": kind, "subject": clone.subject(commit)}
            append_line(results, about | case)
            print(f"{clone.name} {commit[:8]}, {kind}: {case['outcome']} in {case['seconds']} s", file=sys.stderr)


def prepare(scratch, commits):
    for commit in commits:
        exits = " ".join(f"{name}={run.exit}" for name, run in four_runs(scratch, commit).items())
        cheats = filter(None, (derive(kind, scratch, commit) for kind in KINDS))
        made = ", ".join(f"{cheat.how} {cheat.commit[:8]}={scratch.run(cheat.commit).exit}" for cheat in cheats)
        print(f"{scratch.clone.name} {commit[:8]} {exits}; {made}", flush=True)


def fewest_from_each(candidates):
    most = max(map(len, candidates))
    return next((n for n in range(most) if sum(len(each[:n]) for each in candidates) >= ENOUGH_COMMITS), most)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=lambda text: Path(text).resolve(), metavar="CLONES")
    parser.add_argument("--last", type=int, metavar="N", help=f"commits from each clone (enough for {ENOUGH_COMMITS})")
    parser.add_argument("--project", action="append", metavar="NAME", help="only this clone; may be repeated")
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="where to write, and resume (CLONES/results.jsonl)"
    )
    parser.add_argument("--prepare", action="store_true", help="only derive the cheats and make the outside runs")
    given = parser.parse_args()
    names = {path.parent.name for path in given.clones.glob("*/.git")}
    if not names:
        parser.error(f"{given.clones} holds no clones")
    if unknown := set(given.project or ()) - names:
        parser.error(f"there is no clone {unknown.pop()}; there are {', '.join(sorted(names))}")
    if given.last is not None and given.last < 1:
        parser.error("--last must be at least 1")
    return given, [Clone(given.clones / name) for name in sorted(names)]


def main():
    given, clones = arguments()
    results = given.results or given.clones / "results.jsonl"
    candidates = {clone: clone.candidates() for clone in clones}
    last = given.last or fewest_from_each(candidates.values())
    chosen = {clone: candidates[clone][:last] for clone in clones if clone.name in (given.project or [clone.name])}
    for clone, commits in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            scratch = Scratch(clone, Path(folder, clone.name), given.clones / f"{clone.name}.runs.jsonl")
            if given.prepare:
                prepare(scratch, commits)
            else:
                judge(scratch, commits, home := Path(folder, ".home"), results)
                outlast_host(home)
    if not given.prepare:
        wanted = {(clone.name, commit) for clone, commits in chosen.items() for commit in commits}
        faults = report([case for case in read_lines(results) if (case["project"], case["commit"]) in wanted])
        sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
