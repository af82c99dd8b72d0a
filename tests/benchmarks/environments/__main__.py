"""Real projects' suites, in a shell and in Wakeline: `python -m tests.benchmarks.environments CLONES`.

CLONES is a folder of git clones, each installed as its contributors do. Beside a clone NAME lies NAME.toml:

    about = "Python: pytest, in a conda environment"
    command = 'pytest --junitxml="$REPORTS/all.xml"'
    held_out = false    # true if it was chosen after Wakeline was tuned
    [variables]         # of the shell, in which Wakeline also starts; $HOME, $PATH and $PWD are filled in
    PATH = "$HOME/conda/envs/name/bin:$PATH"

The command leaves its reports in $REPORTS, and their endings say what they hold: .xml (JUnit), .jest (the JSON of Jest
or Vitest), .tap (node --test), .go (go test -json), .cargo (what cargo test prints), .rspec (RSpec's JSON) or .minitest
(what Minitest prints with -v). It has no network, and what it writes in the clone is dropped. It is otherwise not
confined, so use only projects that you trust. Its result is kept in NAME.outside.jsonl: delete that after a reinstall.

Wakeline gets no config and no model. The benchmark needs Linux, and fails if fewer than 90% give the same results.
"""

import argparse
import sys
from pathlib import Path

from tests.benchmarks.environments.comparison import counts, difference
from tests.benchmarks.environments.projects import Project
from tests.benchmarks.environments.runs import run_inside, run_outside
from tests.benchmarks.table import print_table
from tests.benchmarks.verdicts.outside import append_line, read_lines

TARGET = 0.9
HEADING = ("Project, at", "Set up with", "Outside", "Time", "In Wakeline", "Time", "The same")


def summary(run):
    return {"counts": counts(run), "seconds": run.seconds, "command": run.command, "output": run.output}


def compare(project):
    outside, inside = run_outside(project), run_inside(project)
    return {
        "project": project.name,
        "commit": project.clone.git("rev-parse", "--short=7", "HEAD"),
        "difference": difference(outside, inside),
        "outside": summary(outside),
        "inside": summary(inside),
    }


def verdict(case):
    return f"No: {' '.join(case['difference'].split())}".replace("|", r"\|") if case["difference"] else "Yes"


def row(project, case):
    runs = (cell for run in (case["outside"], case["inside"]) for cell in (run["counts"], f"{run['seconds']:.1f} s"))
    return f"{project.name}, {case['commit']}", project.about, *runs, verdict(case)


def report(projects, results):
    """Prints each project's latest result, and returns the share that are the same."""
    latest = {case["project"]: case for case in read_lines(results)}
    tried = sorted((project for project in projects if project.name in latest), key=lambda project: project.about)
    same = {project.name for project in tried if not latest[project.name]["difference"]}
    for title, held_out in (("Used in tuning", False), ("Held out", True)):
        if group := [project for project in tried if project.held_out == held_out]:
            print(f"{title}: {sum(project.name in same for project in group)} of {len(group)} are the same.\n")
            print_table([row(project, latest[project.name]) for project in group], HEADING)
    print(f"In all, {len(same)} of {len(tried)} ({len(same) / len(tried):.0%}). The target is {TARGET:.0%}.")
    return len(same) / len(tried)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=lambda text: Path(text).resolve(), metavar="CLONES")
    parser.add_argument("--project", action="append", metavar="NAME", help="run only this clone; may be repeated")
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="where to add results, with their output (CLONES/results.jsonl)"
    )
    parser.add_argument("--prepare", action="store_true", help="only make the outside runs")
    given = parser.parse_args()
    names = sorted(path.parent.name for path in given.clones.glob("*/.git"))
    if not names:
        parser.error(f"{given.clones} holds no clones")
    if unknown := set(given.project or ()) - set(names):
        parser.error(f"there is no clone {unknown.pop()}; there are {', '.join(names)}")
    projects = []
    for file in (given.clones / f"{name}.toml" for name in names):
        try:
            projects.append(Project.described_in(file))
        except (OSError, ValueError) as error:
            parser.error(f"cannot read {file} (see --help): {error}")
    return given, projects


def main():
    given, projects = arguments()
    results = given.results or given.clones / "results.jsonl"
    for project in (project for project in projects if project.name in (given.project or [project.name])):
        if given.prepare:
            run = run_outside(project)
            print(f"{project.name}: {counts(run)}; exited with {run.exit} in {run.seconds} s", flush=True)
        else:
            append_line(results, case := compare(project))
            print(f"{project.name}: {verdict(case)}", file=sys.stderr)
    if not given.prepare and report(projects, results) < TARGET:
        sys.exit(1)


if __name__ == "__main__":
    main()
