"""Programs that only start another, such as `uv run`, `npx` and `coverage run`."""

import re
from dataclasses import replace

from wakeline.services.planner.detection.files import Files
from wakeline.services.planner.detection.steps import Step, options, skip_options

_WITH_VALUE = {
    r"uv run|uvx|uv tool run": (
        r"--(with[\w-]*|(only-|no-)?group|(no-)?extra|python|project|directory|package|from|env-file|index\S*)|-[pw]"
    ),
    r"(poetry|pdm|pipenv|hatch|rye|pipx|pixi|conda|micromamba) run": r"--(spec|name|environment)|-[ne]",
    r"coverage run": r"--(source|rcfile|include|omit|data-file|context|concurrency)",
    r"python(?=( -\S+( [^-]\S*)?)* -\w*m )": r"-[WX]",
    r"npx|bunx|pnpx|(npm|pnpm|yarn|bun|bundle) (exec|x)": r"--package|-p",
    r"(pnpm|yarn|bun)( run)?(?= (?!(install|i|ci|add|publish|dlx|npm|run|test|audit|version|pack|link)\b|-))": "",
    r"node(?=( -\S+)* \S*node_modules/)": "",
    r"(nyc|c8)(?! report| check-coverage| merge)": (
        r"--(reporter|require|include|exclude|lines|branches|functions|statements)|-[rxni]"
    ),
    r"env|cross-env|time|exec|xvfb-run|dotenv": r"-[ue]",
}
"""By a wrapper's first words, those of its options that take a value."""
_WRAPPERS = [(re.compile(rf"({start})( |$)"), re.compile(names)) for start, names in _WITH_VALUE.items()]


def started_by(files: Files, step: Step) -> tuple[str, list[Step]] | None:
    for start, with_value in _WRAPPERS:
        if found := start.match(step.line):
            place = skip_options(step.argv, len(found[1].split()), with_value)
            for path in options(step.argv[:place], "--directory"):
                step = step.moved(path)
            env = dict(step.env)
            while place < len(step.argv) and (assigned := re.fullmatch(r"(\w+)=(.*)", step.argv[place])):
                env[assigned[1]], place = assigned[2], place + 1
            if place < len(step.argv):
                return "", [replace(step, words=step.words[place:], env=env)]
    return None
