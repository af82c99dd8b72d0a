"""What the crew costs beside its coder: `python -m tests.benchmarks.crew_cost RUNS.atif.jsonl.gz [WAKELINE]`.

WAKELINE is the `wakeline` program to measure, by default this one. docs/performance.md has the method.
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from statistics import median

from tests.benchmarks.contenders import started, wakeline_program
from tests.benchmarks.recorded_runs import load_runs
from tests.benchmarks.table import print_table
from tests.support.crew import APPROVE, assessment, finish, part_of, plan, reflection, task
from tests.support.repositories import make_repository
from tests.support.scripted_model import Answer, ScriptedModel, call, tokens_in

RUNS, AT_ONCE = 20, 10
SECONDS_TO_FIRST_TOKEN, TOKENS_PER_SECOND = 3, 60
INPUT, CACHE_WRITE, CACHE_READ, OUTPUT = 3.0, 3.75, 0.3, 15.0
"""USD per million tokens."""
SHORTEST_CACHED_PREFIX, CACHE_SECONDS = 1024, 300
CONFIG = f"""
[models]
default = "openai/scripted"
[prices."openai/scripted"]
input = {INPUT}
output = {OUTPUT}
[context_windows]
"openai/scripted" = 200_000
[memory]
embedder = "none"
"""
ROLES = ("coder", "plan", "review", "gate", "guardian", "memory")


@dataclass(frozen=True)
class Bill:
    requests: int = 0
    input: int = 0
    cached: int = 0
    usd: float = 0

    def __add__(self, other):
        return Bill(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


class PromptCache:
    """A provider's cache: the tools and whole messages with which any recent request began are read from it."""

    def __init__(self):
        self._last_used = {}

    def bill(self, asked, output_tokens):
        parts = [asked.body.get("tools"), *asked.messages]
        prefixes = list(accumulate((json.dumps(part) for part in parts), lambda *pair: hash(pair)))
        sizes = list(accumulate(map(tokens_in, parts)))
        cacheable = {each: size for each, size in zip(prefixes, sizes, strict=True) if size >= SHORTEST_CACHED_PREFIX}
        oldest = asked.arrived - CACHE_SECONDS
        cached = max(
            (size for each, size in cacheable.items() if self._last_used.get(each, oldest) > oldest), default=0
        )
        self._last_used |= dict.fromkeys(cacheable, asked.arrived)
        new = (sizes[-1] - cached) * (CACHE_WRITE if cacheable else INPUT)
        return Bill(1, sizes[-1], cached, (new + cached * CACHE_READ + output_tokens * OUTPUT) / 1e6)


class ReplayedCrew:
    """The coder makes a recorded run's calls. The others read the files that it changes, and find nothing wrong."""

    def __init__(self, run):
        self.run = run
        self.bills = defaultdict(Bill)
        self._cache = PromptCache()

    def __call__(self, asked):
        role = "coder" if asked.role == "coder" else part_of(asked)
        answers = self._answers(role, asked)
        answer = answers[min(self.bills[role].requests if role == "coder" else asked.turn, len(answers) - 1)]
        output = tokens_in([answer.text, answer.calls])
        self.bills[role] += (bill := self._cache.bill(asked, output))
        time.sleep(SECONDS_TO_FIRST_TOKEN + output / TOKENS_PER_SECOND)
        usage = {"prompt_tokens": bill.input, "completion_tokens": output}
        return replace(answer, usage=usage | {"prompt_tokens_details": {"cached_tokens": bill.cached}})

    def _answers(self, role, asked):
        run = self.run
        reads = [call("Read", file_path=path) for path in run.changed]
        programs = [call("Bash", command=each.replayed) for each in run.programs if "Bash" in asked.tools]
        match role:
            case "coder":
                steps = [Answer(each.message, [("Bash", {"command": each.replayed})]) for each in run.calls]
                return [*steps, finish(run.calls[-1].message)]
            case "plan":
                only = task("t1", run.goal.splitlines()[0][:72], description=run.goal[:1000], files=list(run.changed))
                return [*reads, *programs[:1], plan(only)]
            case "review" | "gate":
                return [*reads, *programs[-1:], APPROVE]
            case "guardian":
                return [assessment(90)]
        return [reflection("Reproduce a fault with a script before changing the code.")]


def measure(run, program):
    """The session's bill for each role."""
    crew = ReplayedCrew(run)
    with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch, ScriptedModel(crew) as model:
        make_repository((folder := Path(scratch)) / "project", run.files)
        (folder / "home").mkdir()
        (folder / "home/config.toml").write_text(CONFIG)
        keys = {"OPENAI_API_BASE": model.url, "OPENAI_API_KEY": "sk-scripted-benchmark"}
        environ = keys | {"WAKELINE_HOME": str(folder / "home")}
        with started([program, "run", "--yes", "--", run.goal], folder, "output", environ) as session:
            session.finish()
    assert crew.bills["coder"].requests > len(run.calls), f"the coder of {run.name} was stopped early"
    return crew.bills


def _row(name, bill, coder):
    return (
        name,
        str(bill.requests),
        f"{bill.input / RUNS:,.0f}",
        f"{bill.input / coder.input:.2f}",
        f"{bill.cached / (bill.input or 1):.0%}",
        f"${bill.usd / RUNS:.3f}",
        f"{bill.usd / coder.usd:.2f}",
    )


def main(path, program=None):
    runs = random.Random(0).sample(load_runs(path), RUNS)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        sessions = list(pool.map(lambda run: measure(run, program or wakeline_program()), runs))
    totals = {role: sum((bills[role] for bills in sessions), Bill()) for role in ROLES}
    totals["all"] = sum(totals.values(), Bill())
    heading = ("Role", "Requests", "Input a run", "x the coder's", "Cached", "Price a run", "x the coder's")
    print_table([_row(role, bill, totals["coder"]) for role, bill in totals.items()], heading)
    for field in ("input", "usd"):
        ratios = [getattr(sum(bills.values(), Bill()), field) / getattr(bills["coder"], field) for bills in sessions]
        print(f"By run, {field}: median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}.")
    steps = sorted(len(run.calls) for run in runs)
    print(f"{steps[0]} to {steps[-1]} steps, in {dict(Counter(run.project for run in runs))}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
