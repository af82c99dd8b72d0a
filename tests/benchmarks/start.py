"""From a command to its first model request: `python -m tests.benchmarks.start`."""

import re
from statistics import median

from tests.benchmarks.contenders import Wakeline, installed_peers, started, wakeline_program
from tests.benchmarks.projects import headline
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import GOAL, Stopwatch
from tests.support.waiting import until

ROUNDS = 5


def seconds_to_first_request(model, run):
    run.finish()
    return model.first_request - run.began


def cold(contender):
    with Stopwatch(1, 0.1) as model, contender.working(model) as run:
        return seconds_to_first_request(model, run)


def through_a_gateway(wakeline):
    """The first session of a new `wakeline up`, on a repository that it has never seen."""
    with Stopwatch(1, 0.1) as model, wakeline.command(model, "up", "--port", 0) as up:
        exported = until(lambda: re.search(r"export (.*)\n", (up.folder / "output").read_text()))
        environ = dict(pair.split("=") for pair in exported[1].split())
        environ["WAKELINE_HOME"] = str(up.folder / "home")
        with started([wakeline_program(), "run", GOAL, "--yes"], up.folder, "client", environ) as run:
            return seconds_to_first_request(model, run)


def main():
    ours = [Wakeline(project=headline())]
    contenders = [*ours, *installed_peers()]
    rounds = [[*map(cold, contenders), *map(through_a_gateway, ours)] for _ in range(ROUNDS)]
    names = [*(each.name for each in contenders), *(f"{each.name}, through a running gateway" for each in ours)]
    rows = [
        (name, f"{median(seconds):.2f} s", f"{min(seconds):.2f} to {max(seconds):.2f} s")
        for name, seconds in zip(names, zip(*rounds, strict=True), strict=True)
    ]
    print_table(rows, ("Agent", "Start to first request", "Range"))


if __name__ == "__main__":
    main()
