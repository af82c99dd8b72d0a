"""The script lines of the jobs in `.gitlab-ci.yml`."""

from collections.abc import Iterator
from typing import Any

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import Files, items, string, strings, table
from wakeline.services.planner.detection.steps import NOT_A_CHECK, CiStep, Step
from wakeline.services.planner.detection.variables import secret_among

PATH = ".gitlab-ci.yml"
MAX_TEMPLATES = 20


def steps(files: Files) -> Iterator[CiStep]:
    pipeline = files.data("", PATH)
    for name, written in pipeline.items():
        job = _inheriting(table(written), pipeline)
        is_delivery = "environment" in job or NOT_A_CHECK.search(name) or NOT_A_CHECK.search(string(job.get("stage")))
        if name.startswith(".") or "script" not in job or is_delivery or job.get("when") == "manual":
            continue
        env = {key: string(value) for key, value in (table(pipeline, "variables") | job["variables"]).items()}
        lines = [line for key in ("before_script", "script") for part in items(job.get(key)) for line in strings(part)]
        has_services = "services" in job or "services" in pipeline
        start = Step(PATH, env=env, conditional=job.get("allow_failure") == "true", has_services=has_services)
        for step in shell.read("\n".join(lines), start):
            secret = secret_among([*step.words, *step.env.values()])
            needs_secret = "secrets" in job or "id_tokens" in job or bool(secret)
            yield CiStep(step, needs_secret, (PATH, name))


def _inheriting(job: dict[str, Any], pipeline: dict[str, Any]) -> dict[str, Any]:
    layers = [job]
    for layer in layers:
        above = [*items(layer.get("<<")), *(pipeline.get(name) for name in reversed(strings(layer.get("extends"))))]
        layers += map(table, above[: max(MAX_TEMPLATES - len(layers), 0)])
    layers = [table(pipeline, "default"), *reversed(layers)]
    variables = {name: value for layer in layers for name, value in table(layer, "variables").items()}
    return {key: value for layer in layers for key, value in layer.items()} | {"variables": variables}
