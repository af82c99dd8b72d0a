"""What storing a base costs, for a first session and for one on the next commit: `python -m tests.benchmarks.bases`."""

import tempfile
from pathlib import Path

from tests.benchmarks.contenders import CONFIG, started, wakeline_program
from tests.benchmarks.table import print_table
from tests.benchmarks.workload import GOAL, Stopwatch, job_files, real_text
from tests.support.repositories import git, make_repository

FILE_BYTES = 2000


def sessions(files):
    """Plain text, so that the code index does not hide what is being measured."""
    text = "".join(real_text())
    starts = (number * 997 % (len(text) - FILE_BYTES) for number in range(files))
    pages = {f"pages/{n // 2500}/{n // 50}/{n}.txt": text[at : at + FILE_BYTES] for n, at in enumerate(starts)}
    with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch:
        folder, stored = Path(scratch), 0
        repo = make_repository(folder / "project", job_files(1))
        git(repo, "config", "gc.auto", "0")
        git(make_repository(repo, pages), "gc", "--quiet")
        (folder / "home").mkdir()
        (folder / "home/config.toml").write_text(CONFIG.format(window=1_000_000, parallel=8))
        for name in ("first", "second"):
            with Stopwatch(1, 0.1) as model:
                environ = model.environ | {"WAKELINE_HOME": str(folder / "home")}
                with started([wakeline_program(), "run", GOAL, "--yes"], folder, name, environ) as run:
                    seconds, before, stored = run.finish(), stored, run.stored()
            times = (f"{each:.1f} s" for each in (model.first_request - run.began, seconds))
            yield f"{files:,}", name, *times, f"{(stored - before) / 1e6:.2f} MB"
            make_repository(repo, {"pages/0/0/0.txt": f"After the {name} session.\n"})


def main():
    rows = [row for files in (50, 50_000) for row in sessions(files)]
    print_table(rows, ("Files", "Session", "To the first request", "To the end", "The store grew by"))


if __name__ == "__main__":
    main()
