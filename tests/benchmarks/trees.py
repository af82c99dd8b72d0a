"""A step's time on small and large repositories: `python -m tests.benchmarks trees`."""

from statistics import median, quantiles

from tests.benchmarks import projects
from tests.benchmarks.contenders import Wakeline
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import Stopwatch

STEPS, LATENCY = 100, 0.1
FILES = 50_000


def gaps_on(project):
    with Stopwatch(STEPS, LATENCY) as model, Wakeline(project=project).working(model) as run:
        run.finish()
        return [gap * 1000 for gap in model.gaps()]


def main():
    repositories = [projects.three_modules(), projects.generated(FILES), projects.largest()]
    measured = list(map(gaps_on, repositories))
    rows = [
        (
            projects.described(repository),
            f"{median(gaps):.1f} ms",
            f"{median(gaps) / median(measured[0]):.2f}x",
            f"{quantiles(gaps, n=10)[-1]:.1f} ms",
            f"{gaps[0]:.0f} ms",
        )
        for repository, gaps in zip(repositories, measured, strict=True)
    ]
    print_table(rows, ("Repository", "Reply to next request", "Against the first row", "90th percentile", "First step"))
