"""What each agent adds to a step, and what it stores: `python -m tests.benchmarks.steps`."""

from dataclasses import replace
from statistics import median

from tests.benchmarks.contenders import THROUGH_LITELLM, Wakeline, installed_peers
from tests.benchmarks.projects import described, headline, three_modules
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import Stopwatch

STEPS, LONG_STEPS, ENDS = 300, 3000, 25
LATENCY = 0.1
ROUNDS = 3
USUAL_WINDOW = 200_000


def measure(contender, steps=STEPS, latency=LATENCY):
    with Stopwatch(steps, latency) as model, contender.working(model) as run:
        run.finish()
        gaps = [gap * 1000 for gap in model.gaps()]
        assert len(gaps) == steps, f"{contender.name} took {len(gaps)} steps"
        return median(gaps), median(gaps[:ENDS]), median(gaps[-ENDS:]), run.stored(), model.repeated_share()


def row(name, rounds):
    gap, first, last, stored, repeated = map(median, zip(*rounds, strict=True))
    spread = f" ({min(rounds)[0]:.0f} to {max(rounds)[0]:.0f})" if len(rounds) > 1 else ""
    growth = f"{last / first:.1f}x ({first:.0f}, then {last:.0f} ms)"
    return name, f"{gap:.0f} ms{spread}", growth, f"{stored / 1e6:,.2f} MB", f"{repeated:.1%}"


def main():
    ours = Wakeline(project=headline())
    mini, graph, *others = (replace(peer, project=ours.project) for peer in installed_peers())
    rounds = [list(map(measure, (ours, mini, graph))) for _ in range(ROUNDS)]
    rows = [row(each.name, own) for each, *own in zip((ours, mini, graph), *rounds, strict=True)]
    translated = replace(ours, name="Wakeline, through litellm", more_config=THROUGH_LITELLM)
    rows += [row(each.name, [measure(each)]) for each in (*others, translated)]
    long_run = Wakeline(window=USUAL_WINDOW, project=three_modules(LONG_STEPS))
    rows.append(row(f"Wakeline, {LONG_STEPS:,} steps", [measure(long_run, LONG_STEPS, 0)]))
    print(f"On {described(headline())}.\n")
    print_table(rows, ("Agent", "Reply to next request", "Last 25 against first 25", "Stored", "Repeated prefix"))


if __name__ == "__main__":
    main()
