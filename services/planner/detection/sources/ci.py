"""The steps of the CI jobs that check a change, from GitHub Actions workflows and from `.gitlab-ci.yml`."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from wakeline.services.kit.manifests import table
from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import ACTIONS, WORKFLOW, RepoFiles, items, resolve, string, strings
from wakeline.services.planner.detection.steps import UNKNOWN, ShellStep, anchor, secret_among

GITLAB_CI = ".gitlab-ci.yml"
MAX_TEMPLATES = 20
MAX_NESTING = 3
MAX_STEPS = 300
MAX_STEP_CHARS = 200_000
MAX_ENTRIES = 16
MAX_COMBINATIONS = 256
OTHER_SYSTEM = re.compile(r"(?i)windows|macos")

NOT_A_CHECK = re.compile(r"(?i)bench|codspeed|fuzz|downstream|^(deploy|publish|release|pages)")
"""Matches the names of jobs and workflows that do not check a change."""
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}", re.DOTALL)
_SECRET = re.compile(r"\bsecrets\s*[.\[]|toJSON\(secrets|\bgithub\.token\b")
_FOR_LATER_STEPS = re.compile(r"""(?m)^echo (["']?)(\w+)=((?:[^"'`(\\\n]|\(pwd\))*?)\1 ?>> ?"?\$\{?GITHUB_ENV\b""")
_FOR_UPLOADS = re.compile(r"(?i)^(GITHUB|GH|CODECOV|COVERALLS|CC_TEST|TURBO|NX|DEVELOCITY|GRADLE|SONAR)_")
_ONE_SHARE = re.compile(r"(?i)shard|split|group|part|chunk|suite|index|slice|test|mark|tag|filter|select|dir|path")
"""A variable or a value of the matrix that has such a name may choose only some of the tests."""
_ARGUMENTS_OF_TESTS = re.compile(r"((?:(?:test|tests\.py|rspec|jest|mocha)\b| --) (?:\\\n|[^\n;&|])*)")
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
_TOOLCHAIN = re.compile(r"(?i)(^|[._-])(os|python|py|node|go|rust|ruby|java|jdk|toolchain|versions?|target|arch)$")
_VERSION = re.compile(
    r"[<>=~^v ]*(\d+\.[\w.*-]+|[2-9]|\d\d+)|stable|latest|lowest|oldest|minimum|head|edge|nightly|next|main"
)

Entry = dict[str, str]
"""One combination of a job's matrix. Its keys are the names that follow `matrix.` in an expression."""


@dataclass(frozen=True)
class CiStep:
    step: ShellStep
    needs_secret: bool
    job: tuple[str, str]
    """The path of the job's file, and the job's name."""


def github_steps(files: RepoFiles) -> Iterator[CiStep]:
    for path in filter(WORKFLOW.fullmatch, files.under(".github/workflows")):
        workflow = files.data("", path)
        if _judges_changes(workflow.get("on")) and not NOT_A_CHECK.search(posixpath.basename(path)):
            for name, job in table(workflow, "jobs").items():
                if _is_a_check(name, table(job)):
                    yield from _of_matrix(files, path, workflow, name)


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
        or any(OTHER_SYSTEM.match(system) for system in strings(job.get("runs-on")))
        or _ONLY_ELSEWHERE.search(string(job.get("if")))
        or (checkouts and all("repository" in table(step, "with") for step in checkouts))
    )


def _of_matrix(files: RepoFiles, path: str, workflow: dict[str, Any], name: str) -> Iterator[CiStep]:
    """The job's steps over its matrix. Later entries add only new commands, such as those for another folder."""
    job, seen = workflow["jobs"][name], set[tuple[str, tuple[str, ...]]]()
    for entry in _matrix_entries(job):
        earlier = set(seen)
        for step, needs_secret in _of_job(files, path, workflow, job, entry):
            seen.add((step.folder, step.words))
            if (step.folder, step.words) not in earlier:
                yield CiStep(step, needs_secret, (path, name))


def _matrix_entries(job: dict[str, Any]) -> list[Entry]:
    """The job's matrix entries, without tool versions, since the user's apply. No matrix gives one empty entry."""
    matrix = table(job, "strategy", "matrix")
    axes = {name: its for name, its in matrix.items() if isinstance(its, list) and name not in ("include", "exclude")}
    combinations = islice(product(*axes.values()), MAX_COMBINATIONS) if axes else ()
    found = [_flat(dict(zip(axes, values, strict=True))) for values in combinations]
    for excluded in (_flat(table(each)) for each in items(matrix.get("exclude"))[:MAX_COMBINATIONS]):
        found = [entry for entry in found if not excluded.items() <= entry.items()]
    added = []
    for included in (_flat(table(each)) for each in items(matrix.get("include"))[:MAX_COMBINATIONS]):
        wanted = {name: value for name, value in included.items() if name.partition(".")[0] in axes}
        extended = [entry for entry in found if wanted.items() <= entry.items()]
        for entry in extended:
            entry |= included
        added += [] if extended else [included]
    fitting = (entry for entry in [*found, *added] or [{}] if not any(map(OTHER_SYSTEM.match, entry.values())))
    return list({tuple(entry.items()): entry for entry in map(_without_versions, fitting)}.values())[:MAX_ENTRIES]


def _flat(given: dict[str, Any]) -> Entry:
    inner = {f"{name}.{key}": value for name in given for key, value in table(given, name).items()}
    return {name: value for name, value in (given | inner).items() if isinstance(value, str)}


def _without_versions(entry: Entry) -> Entry:
    return {name: value for name, value in entry.items() if not (_TOOLCHAIN.search(name) or _VERSION.fullmatch(value))}


def _of_job(
    files: RepoFiles, path: str, workflow: dict[str, Any], job: dict[str, Any], entry: Entry
) -> Iterator[tuple[ShellStep, bool]]:
    """Each step, and whether it needs a secret. Variables that the workflow's own expressions read are dropped."""
    shorthands = set(re.findall(r"\benv\.(\w+)", files.text("", path)))
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    outer = table(workflow, "env") | table(job, "env")
    outer = {name: value for name, value in outer.items() if not _FOR_UPLOADS.search(name)}
    own = [(defaults if "run" in step else {}) | step for step in map(table, items(job.get("steps")))]
    matrix, exports = {f"matrix.{name}": value for name, value in entry.items()}, ""
    # Beside services, a value may name one of them, as with a matrix of databases.
    whole = {name: value for name, value in matrix.items() if not (_ONE_SHARE.search(name) or "services" in job)}
    for step in islice(_inlined(files, own, MAX_NESTING), MAX_STEPS):
        settings = step if "run" in step else table(step, "with") | step
        text = _in_command(matrix, string(step.get("run")) or _of_action(string(step.get("uses")), table(step, "with")))
        if not re.match(r"(ba)?sh\b|$", string(settings.get("shell"))):
            continue
        given = (outer | table(step, "env")).items()
        written = {name: _replaced({} if _ONE_SHARE.search(name) else whole, string(value)) for name, value in given}
        env = {name: _filled(value, written) for name, value in written.items()}
        is_optional = "true" in (step.get("continue-on-error"), job.get("continue-on-error"))
        start = ShellStep(
            path,
            env={name: env[name] for name in env if name not in shorthands},
            conditional=is_optional,
            has_services="services" in job,
        ).moved(_filled(_replaced(matrix, string(settings.get("working-directory"))), env))
        needs_secret = any(map(_SECRET.search, [exports, text, *written.values()]))
        for found in shell.read(_filled(exports + text, env), start) if text else ():
            yield found, needs_secret
        for _, name, value in () if "if" in step else _FOR_LATER_STEPS.findall(text):
            exports += "" if _FOR_UPLOADS.search(name) else f'export {name}="{value}"\n'


def _inlined(files: RepoFiles, steps: Iterable[dict[str, Any]], nesting: int) -> Iterator[dict[str, Any]]:
    """The steps, with the repository's own composite actions expanded, and without those for other systems."""
    for step in steps:
        if _ONLY_ELSEWHERE.search(string(step.get("if"))):
            continue
        yield step
        uses = string(step.get("uses"))
        folder = resolve("", uses) if nesting and uses.startswith("./") else None
        if folder is None or NOT_A_CHECK.search(posixpath.basename(folder)):
            continue
        if path := files.first(folder, *ACTIONS):
            action = files.data("", path)
            given = {name: table(its).get("default") for name, its in table(action, "inputs").items()}
            inputs = {f"inputs.{name}": string(value) for name, value in (given | table(step, "with")).items()}
            inputs["github.action_path"] = anchor(folder)
            inner = (_called_by(step, inputs, table(each)) for each in items(table(action, "runs").get("steps")))
            yield from _inlined(files, inner, nesting - 1)


def _called_by(caller: dict[str, Any], inputs: Mapping[str, str], step: dict[str, Any]) -> dict[str, Any]:
    secret = "|".join(re.escape(name.partition(".")[2]) for name, value in inputs.items() if _SECRET.search(value))

    def fill(text: str) -> str:
        # An input may be part of a longer expression, which is not filled in.
        return _replaced(
            inputs, re.sub(rf"\binputs(\.|\[')({secret})(?![\w-])", r"secrets.\2", text) if secret else text
        )

    def filled(given: dict[str, Any]) -> dict[str, Any]:
        return {name: fill(value) if isinstance(value, str) else value for name, value in given.items()}

    inherited = {name: caller[name] for name in ("if", "continue-on-error") if name in caller}
    tables = {"env": table(caller, "env") | filled(table(step, "env")), "with": filled(table(step, "with"))}
    return inherited | filled(step) | tables


def _in_command(matrix: Mapping[str, str], text: str) -> str:
    """Fills in matrix values, except in a test runner's arguments, where one entry's may select only some tests."""
    pieces = _ARGUMENTS_OF_TESTS.split(text)
    filled = (piece if place % 2 else _replaced(matrix, piece) for place, piece in enumerate(pieces))
    return "".join(filled)[:MAX_STEP_CHARS]


def _replaced(values: Mapping[str, str], text: str) -> str:
    """Replaces each `${{ name }}` that `values` has. Any other expression stays."""
    return _EXPRESSION.sub(lambda found: values.get(found[1], found[0]), text)[:MAX_STEP_CHARS]


def _of_action(uses: str, given: dict[str, Any]) -> str:
    template = _ACTIONS.get(uses.partition("@")[0], "")
    usual = {"args": "check" if template.startswith("ruff") else "", "src": ".", "command": ""}
    return template.format_map({name: string(given.get(name)) or value for name, value in usual.items()})


def _filled(text: str, env: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        known = env.get(found[1][4:], UNKNOWN) if found[1].startswith("env.") else UNKNOWN
        return anchor("") if found[1] == "github.workspace" else UNKNOWN if "${{" in known else known

    return _EXPRESSION.sub(value, text)


def gitlab_steps(files: RepoFiles) -> Iterator[CiStep]:
    pipeline = files.data("", GITLAB_CI)
    for name, written in pipeline.items():
        job = _inheriting(table(written), pipeline)
        is_delivery = "environment" in job or NOT_A_CHECK.search(name) or NOT_A_CHECK.search(string(job.get("stage")))
        if name.startswith(".") or "script" not in job or is_delivery or job.get("when") == "manual":
            continue
        env = {key: string(value) for key, value in (table(pipeline, "variables") | job["variables"]).items()}
        lines = [line for key in ("before_script", "script") for part in items(job.get(key)) for line in strings(part)]
        has_services = "services" in job or "services" in pipeline
        start = ShellStep(GITLAB_CI, env=env, conditional=job.get("allow_failure") == "true", has_services=has_services)
        for step in shell.read("\n".join(lines), start):
            secret = secret_among([*step.words, *step.env.values()])
            needs_secret = "secrets" in job or "id_tokens" in job or bool(secret)
            yield CiStep(step, needs_secret, (GITLAB_CI, name))


def _inheriting(job: dict[str, Any], pipeline: dict[str, Any]) -> dict[str, Any]:
    layers = [job]
    for layer in layers:
        above = [*items(layer.get("<<")), *(pipeline.get(name) for name in reversed(strings(layer.get("extends"))))]
        layers += map(table, above[: max(MAX_TEMPLATES - len(layers), 0)])
    layers = [table(pipeline, "default"), *reversed(layers)]
    variables = {name: value for layer in layers for name, value in table(layer, "variables").items()}
    return {key: value for layer in layers for key, value in layer.items()} | {"variables": variables}
