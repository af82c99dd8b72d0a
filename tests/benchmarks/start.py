"""From a command to its first model request, and how long short commands take: `python -m tests.benchmarks.start`."""

import re
from collections import defaultdict
from dataclasses import replace
from statistics import median

from tests.benchmarks.contenders import THROUGH_LITELLM, Wakeline, installed_peers, started, wakeline_program
from tests.benchmarks.projects import described, headline
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import GOAL, Stopwatch
from tests.support.waiting import until

ROUNDS = 3


def seconds_to_first_request(model, run):
    run.finish()
    return model.first_request - run.began


def cold(contender):
    with Stopwatch(1, 0.1) as model, contender.working(model) as run:
        return seconds_to_first_request(model, run)


def second_session(wakeline):
    """As cold, but the home has the repository's history and the base's checks."""
    with Stopwatch(1, 0.1) as model, wakeline.working(model) as first:
        first.finish()
        until(lambda: not first.processes())
        model.first_request = None
        model.exchanges.clear()
        environ = model.environ | {"WAKELINE_HOME": str(first.folder / "home")}
        with started([wakeline_program(), "run", GOAL, "--yes"], first.folder, "second", environ) as run:
            return seconds_to_first_request(model, run)


def through_a_gateway(wakeline):
    """A new `wakeline up`, on a repository that it has never seen. Gives the seconds for each command, in turn."""
    with Stopwatch(1, 0.1) as model, wakeline.command(model, "up", "--port", 0) as up:
        exported = until(lambda: re.search(r"export (.*)\n", (up.folder / "output").read_text()))
        environ = dict(pair.split("=") for pair in exported[1].split()) | {"WAKELINE_HOME": str(up.folder / "home")}

        def command(*arguments):
            return started([wakeline_program(), *arguments], up.folder, "client", environ)

        with command("run", GOAL, "--yes") as run:
            first = seconds_to_first_request(model, run)
        with command("status") as run:
            status = run.finish()
        model.first_request = None
        model.exchanges.clear()
        with command("run", GOAL, "--yes") as run:
            return first, seconds_to_first_request(model, run), status


def short_command(*arguments):
    with Stopwatch(0, 0) as model, Wakeline().command(model, *arguments) as run:
        return run.finish()


def print_figures(figures, header):
    rows = [(name, f"{median(each):.2f} s", f"{min(each):.2f} to {max(each):.2f} s") for name, each in figures.items()]
    print_table(rows, (*header, "Range"))


def main():
    ours = Wakeline(project=headline())
    peers = [replace(peer, project=ours.project) for peer in installed_peers()]
    translated = replace(ours, name="Wakeline, through litellm", more_config=THROUGH_LITELLM)
    starts, commands = defaultdict(list), defaultdict(list)
    for _ in range(ROUNDS):
        for contender in (ours, translated, Wakeline("Wakeline, on three modules"), *peers):
            starts[contender.name].append(cold(contender))
        starts["Wakeline, a home's second session"].append(second_session(ours))
        first, second, status = through_a_gateway(ours)
        starts["Wakeline, a running gateway's first session"].append(first)
        starts["Wakeline, its second session"].append(second)
        commands["`--help`"].append(short_command("--help"))
        commands["`status`, through a running gateway"].append(status)
        commands["`sessions`, which starts a host"].append(short_command("sessions"))
    print(f"On {described(ours.project)}.\n")
    print_figures(starts, ("Agent", "Start to first request"))
    print_figures(commands, ("Command", "Time"))


if __name__ == "__main__":
    main()
