"""The guardian's signals on recorded runs: `python tests/benchmarks/guardian.py RUNS.atif.jsonl.gz`.

Each run needs `extra.resolved`. Only this script reads `extra`: the signals never see it.
"""

import random
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean

from wakeline.cli.actions.export import trajectories_in
from wakeline.services.guardian.atif.steps import steps_of
from wakeline.services.guardian.signals import StepHistory, observe
from wakeline.services.guardian.signals.loops import Thresholds

GRID = [Thresholds(*each) for each in product((4, 3, 2), (6, 5, 4, 3), (10, 8, 6, 4))]
"""The most patient first, because the first of equals is chosen."""
MOST_RESOLVED_FLAGGED = 0.05
FOLDS = 5
SHUFFLES = 20


@dataclass(frozen=True, eq=False)
class Run:
    agent: str
    resolved: bool
    repeats: bool
    """The study's authors labelled three or more of its steps as repetitions."""
    steps: list


def load(path):
    for trajectory in trajectories_in(path):
        labels = [(step.extra or {}).get("relation_to_previous_action") for step in trajectory.steps]
        repeats = labels.count("Repetition") >= 3
        yield Run(trajectory.agent.name, trajectory.extra["resolved"], repeats, list(steps_of(trajectory)))


def first_flag(run, thresholds):
    """How many steps had been taken when the first signal came, or None."""
    trail = StepHistory()
    for taken, (step, assignment) in enumerate(run.steps, 1):
        trail, signals = observe(trail, step, assignment, thresholds)
        if signals:
            return taken
    return None


def first_baseline_flag(run):
    """Rules like OpenHands': one call and result 4 times running, or two in turn for 6 steps."""
    pairs = [(step.tool, step.input, step.output) for step, _ in run.steps]
    for taken in range(4, len(pairs) + 1):
        last = pairs[max(taken - 6, 0) : taken]
        if last[-4:] == last[-1:] * 4 or last == last[:2] * 3:
            return taken
    return None


def rate(runs, flags):
    return sum(flags[run] is not None for run in runs) / max(len(runs), 1)


def split(runs):
    return [run for run in runs if run.resolved], [run for run in runs if not run.resolved]


def choose(training, flags_by_patience):
    """What flags the most unresolved runs within the limit on resolved ones, or else the fewest resolved."""
    resolved, unresolved = split(training)

    def merit(thresholds):
        flags = flags_by_patience[thresholds]
        false_alarms = rate(resolved, flags)
        return -max(false_alarms, MOST_RESOLVED_FLAGGED), rate(unresolved, flags), -false_alarms

    return max(GRID, key=merit)


def held_out(folds, flags_by_patience):
    """Each run's first flag, under thresholds that were chosen without its fold."""
    flags = {}
    for fold in folds:
        thresholds = choose([run for other in folds if other is not fold for run in other], flags_by_patience)
        flags |= {run: flags_by_patience[thresholds][run] for run in fold}
    return flags


def stratified_folds(runs, seed):
    shuffled = sorted(random.Random(seed).sample(runs, len(runs)), key=lambda run: (run.agent, run.resolved))
    return [shuffled[start::FOLDS] for start in range(FOLDS)]


def by_agent(runs):
    return {agent: [run for run in runs if run.agent == agent] for agent in dict.fromkeys(run.agent for run in runs)}


def share(runs, trials):
    flagged = mean(rate(runs, flags) for flags in trials)
    return f"{round(flagged * len(runs), 1):g}/{len(runs)} ({flagged:.0%})" if runs else "-"


def steps_after(runs, trials):
    after = mean(sum(len(run.steps) - flags[run] for run in runs if flags[run]) for flags in trials)
    return f"{after:.0f}/{sum(len(run.steps) for run in runs)}"


def report(title, runs, trials):
    print(f"\n{title}\n")
    print("| Agent | Resolved flagged | Unresolved flagged | Labelled | Steps after, resolved | Unresolved |")
    print("|---|---|---|---|---|---|")
    for agent, own in (by_agent(runs) | {"All": runs}).items():
        shares = [share(some, trials) for some in (*split(own), [run for run in own if run.repeats])]
        print("|", " | ".join([agent, *shares, *(steps_after(some, trials) for some in split(own))]), "|")


def main(path):
    runs = list(load(path))
    started = time.process_time()
    shipped = {run: first_flag(run, Thresholds()) for run in runs}
    each = (time.process_time() - started) / sum(shipped[run] or len(run.steps) for run in runs)
    report("Rules like OpenHands'", runs, [{run: first_baseline_flag(run) for run in runs}])
    report(f"Wakeline, {Thresholds()}, at {each * 1000:.2f} ms of CPU a step", runs, [shipped])

    grid = {thresholds: {run: first_flag(run, thresholds) for run in runs} for thresholds in GRID}
    trials = [held_out(stratified_folds(runs, seed), grid) for seed in range(SHUFFLES)]
    report(f"Thresholds tuned, held out in {FOLDS} folds (mean of {SHUFFLES} shuffles)", runs, trials)
    report("Thresholds tuned, each agent held out", runs, [held_out(list(by_agent(runs).values()), grid)])
    print(f"\nTuned on every run, the thresholds would be {choose(runs, grid)}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
