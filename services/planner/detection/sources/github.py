"""The steps of the GitHub Actions workflows that judge a change."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import WORKFLOW, Files, items, string, strings, table
from wakeline.services.planner.detection.sources.jobs import NOT_A_CHECK, CiStep
from wakeline.services.planner.detection.steps import UNKNOWN, Step, anchor

_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}", re.DOTALL)
_SECRET = re.compile(r"\bsecrets\s*[.\[]")
_FOR_LATER_STEPS = re.compile(r"""(?m)^echo (["']?)(\w+)=((?:[^"'`(\\\n]|\(pwd\))*?)\1 ?>> ?"?\$\{?GITHUB_ENV\b""")
_FOR_UPLOADS = re.compile(r"(?i)^(GITHUB|GH|CODECOV|COVERALLS|CC_TEST|TURBO|NX|DEVELOCITY|GRADLE|SONAR)_")
_OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_ONLY_ELSEWHERE = re.compile(r"(?i)(==\s*|^(\$\{\{\s*)?(startsWith|contains)\([\w.-]+,\s*)'(windows|macos|refs/tags)")
_ACTIONS = {
    "golangci/golangci-lint-action": "golangci-lint run {args}",
    "astral-sh/ruff-action": "ruff {args} {src}",
    "chartboost/ruff-action": "ruff {args} {src}",
    "psf/black": "black --check {src}",
    "dominikh/staticcheck-action": "staticcheck ./...",
    "actions-rs/cargo": "cargo {command} {args}",
    "actions-rs/clippy-check": "cargo clippy {args}",
}


def steps(files: Files) -> Iterator[CiStep]:
    for path in filter(WORKFLOW.fullmatch, files.under(".github/workflows")):
        workflow = files.data("", path)
        if _judges_changes(workflow.get("on")) and not NOT_A_CHECK.search(posixpath.basename(path)):
            shorthands = set(re.findall(r"\benv\.(\w+)", files.text("", path)))
            for name, job in table(workflow, "jobs").items():
                if _is_a_check(name, table(job)):
                    yield from _of_job(path, workflow, job, shorthands)


def _judges_changes(triggers: object) -> bool:
    names = triggers if isinstance(triggers, dict) else strings(triggers)
    push = table(triggers, "push")
    on_branches = "push" in names and ("tags" not in push or "branches" in push)
    return on_branches or any(name in names for name in ("pull_request", "merge_group", "workflow_call"))


def _is_a_check(name: str, job: dict[str, Any]) -> bool:
    checkouts = [step for step in items(job.get("steps")) if "actions/checkout" in string(table(step).get("uses"))]
    return bool(job) and not (
        "environment" in job
        or NOT_A_CHECK.search(name)
        or any(_OTHER_SYSTEM.match(system) for system in strings(job.get("runs-on")))
        or _ONLY_ELSEWHERE.search(string(job.get("if")))
        or (checkouts and all("repository" in table(step, "with") for step in checkouts))
    )


def _of_job(path: str, workflow: dict[str, Any], job: dict[str, Any], shorthands: set[str]) -> Iterator[CiStep]:
    """A variable that the workflow itself reads is not meant for the tests."""
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    outer = table(workflow, "env") | table(job, "env")
    outer = {name: value for name, value in outer.items() if not _FOR_UPLOADS.search(name)}
    exports = ""
    for step in map(table, items(job.get("steps"))):
        settings = (defaults if "run" in step else table(step, "with")) | step
        text = string(step.get("run")) or _of_action(string(step.get("uses")), table(step, "with"))
        if not re.match(r"(ba)?sh\b|$", string(settings.get("shell"))) or _ONLY_ELSEWHERE.search(
            string(step.get("if"))
        ):
            continue
        written = {name: string(value) for name, value in (outer | table(step, "env")).items()}
        env = {name: _filled(value, written) for name, value in written.items()}
        is_optional = "true" in (step.get("continue-on-error"), job.get("continue-on-error"))
        start = Step(
            path,
            env={name: env[name] for name in env if name not in shorthands},
            conditional=is_optional,
            has_services="services" in job,
        ).moved(_filled(string(settings.get("working-directory")), env))
        needs_secret = any(map(_SECRET.search, [exports, text, *written.values()]))
        for found in shell.read(_filled(exports + text, env), start) if text else ():
            yield CiStep(found, needs_secret)
        for _, name, value in () if "if" in step else _FOR_LATER_STEPS.findall(text):
            exports += "" if _FOR_UPLOADS.search(name) else f'export {name}="{value}"\n'


def _of_action(uses: str, given: dict[str, Any]) -> str:
    template = _ACTIONS.get(uses.partition("@")[0], "")
    usual = {"args": "check" if template.startswith("ruff") else "", "src": ".", "command": ""}
    return template.format_map({name: string(given.get(name)) or value for name, value in usual.items()})


def _filled(text: str, env: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        known = env.get(found[1][4:], UNKNOWN) if found[1].startswith("env.") else UNKNOWN
        return anchor("") if found[1] == "github.workspace" else UNKNOWN if "${{" in known else known

    return _EXPRESSION.sub(value, text)
