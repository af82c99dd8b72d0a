"""What a repository's size adds to a session's start, its end and its disk: `python -m tests.benchmarks bases`."""

import subprocess
import time
from dataclasses import astuple, dataclass

from tests.benchmarks import projects
from tests.benchmarks.contenders import CONFIG, folder_for, started, wakeline_program
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import GOAL, Stopwatch
from tests.support.crew import part_of
from tests.support.scripted_model import call

FILES = 50_000
LATENCY = 0.1


class Trying(Stopwatch):
    """Its planner and its reviewer each run a command first, so each has a throwaway sandbox too."""

    def _other_role(self, asked):
        is_first = not any(message["role"] == "tool" for message in asked.messages)
        if is_first and part_of(asked) in ("plan", "review"):
            return call("Bash", command="git status --short; sleep 1")
        return super()._other_role(asked)


@dataclass(frozen=True)
class Seconds:
    planner: float
    coder: float
    first_result: float
    end: float


def session(folder, model):
    environ = model.environ | {"WAKELINE_HOME": str(folder / "home")}
    return started([wakeline_program(), "run", GOAL, "--yes"], folder, "output", environ)


def timed(folder):
    with Stopwatch(1, LATENCY) as model, session(folder, model) as run:
        end = run.finish()
        first, second = (each.asked - run.began for each in model.exchanges["t0"][:2])
        return Seconds(model.first_request - run.began, first, second, end)


def on_disk(*arguments):
    """Files come and go while `du` counts, so its exit status is ignored."""
    counted = subprocess.run(["du", "-sck", *arguments], capture_output=True, text=True)
    return int(counted.stdout.split()[-2]) * 1024


def peak_disk(folder):
    """Of the clone and all workspaces. Counting takes time, so this session is not timed."""
    peak, cache = 0, folder / "home/cache"
    with Trying(1, LATENCY) as model, session(folder, model) as run:
        while run.process.poll() is None:
            peak = max(peak, on_disk(*(cache / name for name in ("clones", "checkouts", "sessions"))))
            time.sleep(0.2)
        run.finish()
    return peak


def measure(project):
    with folder_for(project) as folder:
        (folder / "home").mkdir()
        (folder / "home/config.toml").write_text(CONFIG.format(window=1_000_000, parallel=8))
        first, second = timed(folder), timed(folder)
        return first, second, peak_disk(folder), on_disk(folder / "home/store")


def main():
    repositories = [projects.three_modules(), projects.generated(FILES), projects.largest()]
    measured = {repository: measure(repository) for repository in repositories}
    times, disks = [], []
    for repository, (*sessions, peak, stored) in measured.items():
        name, tree = projects.described(repository), on_disk("--exclude=.git", repository)
        for which, own, small in zip(("first", "second"), sessions, measured[repositories[0]], strict=False):
            times.append((name, which, *(f"{each:.1f} s" for each in astuple(own)), f"{own.coder / small.coder:.2f}x"))
        disks.append((name, *(f"{size / 1e6:.0f} MB" for size in (tree, peak, stored)), f"{peak / tree:.2f}x"))
    moments = ("Planner's first request", "Coder's first request", "First tool result", "End")
    print_table(times, ("Repository", "Session", *moments, "Coder's request against three modules"))
    print_table(disks[1:], ("Repository", "Tree", "Clone and workspaces at the peak", "Store", "Peak against the tree"))


if __name__ == "__main__":
    main()
