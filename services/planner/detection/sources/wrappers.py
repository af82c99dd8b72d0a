"""The commands that a wrapper such as `uv run` or a shell script in the repository starts."""

import re
from dataclasses import replace

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import RepoFiles, resolve
from wakeline.services.planner.detection.steps import ShellStep, options, skip_options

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
_SHELLS = ("sh", "bash", "source", ".")
_SHELL_SHEBANG = re.compile(r"#!.*\b(ba|da)?sh\b")


def started_by_wrapper(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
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


def started_by_script(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    place = skip_options(step.argv, 1, re.compile(r"-\w*o")) if step.program in _SHELLS else 0
    if place >= len(step.argv):
        return None
    if place and re.fullmatch(r"-\w*c", step.argv[place - 1]):
        return "", shell.read(step.argv[place], step)
    path = resolve(step.folder, step.argv[place]) if place or "/" in step.argv[0] else None
    text = files.text("", path) if path else ""
    if not (path and text and (place or path.endswith(".sh") or _SHELL_SHEBANG.match(text))):
        return None
    return "", shell.read(text, replace(step, source=path))
