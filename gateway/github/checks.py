"""What failed on a commit: jobs of GitHub Actions, other apps' check runs, and commit statuses.

Each of the three takes its own permission, so one that cannot be read is noted, and the others still count.
"""

import asyncio
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import first_words, gap
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.quoting import Remark

FAILURES = ("failure", "timed_out", "error", "startup_failure")
CHECK_CHARS = 3000
MAX_LOGS = 4
"""So that a large matrix leaves room for what people wrote."""
MAX_LOG_BYTES = 32 * 2**20
EXCERPT_CHARS = 4000
LINE_CHARS = 500
_STEP_START = re.compile(r"(?m)^(?=\S+Z (?:##\[group\]Run |Post job cleanup\.))")
_ERROR = re.compile(r"(?m)^(?P<time>\S+Z) ##\[error\].*")
_DECORATION = re.compile(r"(?m)^\d{4}-\S+Z |##\[(?:end)?group\]|\x1b\[[0-9;]*[A-Za-z]")


class FailedChecks:
    def __init__(self, api: GitHubApi, repository: str, commit: str, secrets: Secrets) -> None:
        self._api = api
        self._secrets = secrets
        self._repository = f"repos/{repository}"
        self._commit = commit
        self.unread: list[str] = []
        """A sentence for the user about each thing that could not be read."""

    async def read(self, known: Container[str]) -> list[Remark]:
        """The log of a job that is `known` is not fetched again."""
        jobs: list[dict[str, Any]] = []
        remarks: list[Remark] = []
        with self._noting("the runs of GitHub Actions"):
            for run in _unsuccessful(await self._runs()):
                found = await self._failures(f"actions/runs/{run['id']}/jobs", "jobs")
                jobs += found
                if not found and run["conclusion"] in FAILURES:
                    cause = f"It ended as {run['conclusion']} with no failed job. Its file is {run['path']}."
                    remarks.append(Remark(f"run-{run['id']}", f"Failed workflow: {run['name']}", cause))
        remarks += await self._with_logs([job for job in jobs if _check_id(job) not in known])
        with self._noting("the checks of apps other than Actions (a fine-grained token never can)"):
            runs = await self._failures(f"commits/{self._commit}/check-runs", "check_runs")
            covered = set(map(_check_id, jobs))
            remarks += [_check_run(run, self._secrets) for run in runs if f"check-{run['id']}" not in covered]
        with self._noting("the commit statuses"):
            remarks += map(_status, await self._failures(f"commits/{self._commit}/status", "statuses", "state"))
        return remarks

    async def logs_on(self, branch: str, known: Container[str]) -> list[Remark]:
        """Only the logs of finished runs on the repository's own branch.

        Anyone can open a pull request with the same commit, and a check of that one may repeat its title.
        """
        runs = [run for run in await self._runs() if self._is_on(run, branch)]
        jobs = [
            job
            for run in _unsuccessful(runs)
            if run["status"] == "completed"
            for job in await self._failures(f"actions/runs/{run['id']}/jobs", "jobs")
        ]
        # The first few stand for all. A matrix would otherwise take a round for each few of its jobs.
        if any(_check_id(job) in known for job in jobs):
            return []
        remarks = await self._with_logs(jobs)
        return remarks if any(not remark.is_markdown for remark in remarks) else []

    def _is_on(self, run: dict[str, Any], branch: str) -> bool:
        source = f"repos/{(run['head_repository'] or {}).get('full_name')}"
        return run["head_branch"] == branch and source.lower() == self._repository.lower()

    async def _runs(self) -> list[dict[str, Any]]:
        return await self._api.every(f"{self._repository}/actions/runs", under="workflow_runs", head_sha=self._commit)

    async def _failures(self, path: str, under: str, verdict: str = "conclusion") -> list[dict[str, Any]]:
        listed = await self._api.every(f"{self._repository}/{path}", under=under)
        return [each for each in listed if each[verdict] in FAILURES]

    async def _with_logs(self, jobs: list[dict[str, Any]]) -> list[Remark]:
        if len(jobs) > MAX_LOGS:
            self.unread.append(f"Of {len(jobs)} failed jobs, only the first {MAX_LOGS} had their logs read.")
        return [*[await self._with_log(job) for job in jobs[:MAX_LOGS]], *map(_without_log, jobs[MAX_LOGS:])]

    async def _with_log(self, job: dict[str, Any]) -> Remark:
        with self._noting(f"the log of {job['name']}"):
            log = await self._api.download(f"{self._repository}/actions/jobs/{job['id']}/logs", MAX_LOG_BYTES)
            started = _failed_step(job).get("started_at")
            masked = await asyncio.to_thread(self._secrets.mask, log.decode("utf-8-sig", "replace"))
            text = excerpt(masked, datetime.fromisoformat(started) if started else None)
            return replace(_without_log(job), id=_check_id(job), text=text, is_markdown=False)
        return _without_log(job)

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            self.unread.append(f"Could not read {what}: {refused}")


def _unsuccessful(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A run that still goes on, or was cancelled, may have a failed job. A later run replaces an earlier one."""
    latest = {(run["workflow_id"], run["event"]): run for run in sorted(runs, key=lambda run: run["id"])}
    return [run for run in latest.values() if run["conclusion"] not in ("success", "skipped")]


def _check_id(job: dict[str, Any]) -> str:
    """Each job is also a check run, one that has no output."""
    return f"check-{job['check_run_url'].rpartition('/')[2]}"


def _failed_step(job: dict[str, Any]) -> dict[str, Any]:
    return next((step for step in job.get("steps") or () if step["conclusion"] in FAILURES), {})


def _without_log(job: dict[str, Any]) -> Remark:
    """A remark with no log. Its id is not the check's, so a later `pull-feedback` can still fetch the log."""
    name = " / ".join(filter(None, (job.get("workflow_name"), job["name"])))
    place = f", at the step: {step['name']}" if (step := _failed_step(job)) else ""
    return Remark(f"job-{job['id']}", f"Failed job: {name}{place}", "(Its log was not read.)")


def _check_run(run: dict[str, Any], secrets: Secrets) -> Remark:
    output = "\n".join(filter(None, ((run["output"] or {}).get(part) for part in ("title", "summary", "text"))))
    return Remark(f"check-{run['id']}", f"Failed check: {run['name']}", first_words(secrets.mask(output), CHECK_CHARS))


def _status(status: dict[str, Any]) -> Remark:
    return Remark(f"status-{status['id']}", f"Failed check: {status['context']}", status["description"] or "")


def excerpt(log: str, step_started: datetime | None) -> str:
    """The failed step's first line, which has its command, and as many of its last lines as fit.

    No word is cut in two, since the client masks its own secrets later.
    """
    text = _DECORATION.sub("", _step_output(log, step_started))
    first, *rest = [first_words(line, LINE_CHARS) for line in text.splitlines() if line.strip()] or [
        "(The log is empty.)"
    ]
    room, start = EXCERPT_CHARS - len(first), len(rest)
    while start and (room := room - len(rest[start - 1]) - 1) >= 0:
        start -= 1
    return "\n".join([first, *([gap(start, "lines left out")] if start else []), *rest[start:]])


def _step_output(log: str, started: datetime | None) -> str:
    """An earlier step that was allowed to fail has errors too. Only the time tells the two apart."""
    since = f"{started.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" if started else ""
    for step in _STEP_START.split(log):
        if ends := [error.end() for error in _ERROR.finditer(step) if error["time"] >= since]:
            return step[: ends[-1]]
    return log
