"""Many coders in one session: `python -m tests.benchmarks.crew`."""

import subprocess
from contextlib import suppress
from statistics import median

import psutil

from tests.benchmarks.contenders import Wakeline, installed_peers
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import Stopwatch

STEPS, LATENCY = 20, 1
TASKS, CROWD = 8, 100
SAMPLE_SECONDS = 2


def seconds_for(tasks):
    with Stopwatch(STEPS, LATENCY, tasks) as model, Wakeline().working(model) as run:
        return run.finish()


def memory_of(run):
    """Proportional set size, in which a page that processes share counts once."""
    total = 0
    for process in run.processes():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def peak_memory(run):
    peak = 0
    while run.process.returncode is None:
        peak = max(peak, memory_of(run))
        with suppress(subprocess.TimeoutExpired):
            run.process.wait(SAMPLE_SECONDS)
    run.finish()
    return peak / 1e6


def most_at_once(model):
    spans = [(each[0].asked, each[-1].answered) for each in model.exchanges.values()]
    return max(sum(began <= moment <= ended for began, ended in spans) for moment, _ in spans)


def alone(peer):
    with Stopwatch(STEPS, 0.2) as model, peer.working(model) as run:
        return f"{peer.name} {peak_memory(run):.0f} MB"


def main():
    one, several = seconds_for(1), seconds_for(TASKS)
    with Stopwatch(STEPS, LATENCY, CROWD) as model, Wakeline().working(model) as run:
        peak = peak_memory(run)
    works = sorted(each[-1].answered - each[0].asked for each in model.exchanges.values())
    gaps = [gap for agent in model.exchanges for gap in model.gaps(agent)]
    peers = ", ".join(map(alone, installed_peers()[:3]))
    print_table(
        [
            (f"{TASKS} independent tasks", f"{several:.1f} s, {several / one:.2f}x", f"One task: {one:.1f} s", "1.4x"),
            (f"Peak memory, {most_at_once(model)} agents at once", f"{peak:,.0f} MB", f"One agent: {peers}", "1 GB"),
            (
                "The slowest agent's work",
                f"{works[-1]:.0f} s; the longest wait for a step {max(gaps):.1f} s",
                f"The median agent: {median(works):.0f} s; the median wait {median(gaps):.1f} s",
                "A wait of 2 s",
            ),
        ]
    )


if __name__ == "__main__":
    main()
