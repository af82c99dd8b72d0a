"""What each agent adds to a step, and what it stores: `python -m tests.benchmarks.steps`."""

from dataclasses import replace
from statistics import median

from tests.benchmarks.contenders import Wakeline, installed_peers
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import Stopwatch

STEPS, LONG_STEPS, ENDS = 300, 3000, 25
LATENCY = 0.1
USUAL_WINDOW = 200_000


def measure(contender, steps, latency):
    with Stopwatch(steps, latency) as model, contender.working(model) as run:
        run.finish()
        assert len(model.gaps()) == steps, f"{contender.name} took {len(model.gaps())} steps"
        return model, run.stored()


def row(name, model, stored):
    gaps = [gap * 1000 for gap in model.gaps()]
    first, last = median(gaps[:ENDS]), median(gaps[-ENDS:])
    growth = f"{last / first:.1f}x ({first:.0f} to {last:.0f} ms)"
    return name, f"{median(gaps):.0f} ms", growth, f"{stored / 1e6:,.2f} MB", f"{model.repeated_share():.1%}"


def main():
    wakeline = Wakeline()
    rows = [row(each.name, *measure(each, STEPS, LATENCY)) for each in (wakeline, *installed_peers())]
    long_run = measure(replace(wakeline, window=USUAL_WINDOW), LONG_STEPS, 0)
    rows.append(row(f"Wakeline, {LONG_STEPS:,} steps", *long_run))
    print_table(rows, ("Agent", "Reply to next request", "Last 25 against first 25", "Stored", "Repeated prefix"))


if __name__ == "__main__":
    main()
