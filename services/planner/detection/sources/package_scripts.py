"""The scripts of `package.json`, and the ways in which one starts another."""

import posixpath
import re
import shlex
from dataclasses import replace
from fnmatch import fnmatchcase

from wakeline.services.kit.manifests import NODE_LOCK_FILES, is_workspace_member, table
from wakeline.services.kit.paths import upwards
from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import RepoFiles, is_within, string, strings
from wakeline.services.planner.detection.steps import CallTree, ShellStep, options, skip_options, unquote

MANAGERS = ("npm", "pnpm", "yarn", "bun")
_LOCK_FILES = NODE_LOCK_FILES | {"pnpm-workspace.yaml": "pnpm"}
_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd")
_WITH_VALUE = re.compile(r"--(prefix|dir|cwd|filter|workspace|loglevel|reporter|workspace-concurrency)|-[CF]")
_EVERY_MEMBER = re.compile(
    r"(npm|pnpm|bun)\b.* (-r|--recursive|-ws|--workspaces|--filter[ =]\*)( |$)"
    r"|yarn workspaces |(lerna|turbo) |nx (run-many|affected)"
)
_UNREAD_FILTER = re.compile(r" --(scope|include|exclude|ignore|from|since)\b| (--filter|-F)[ =]\S*(\.\.\.|[{\[^])")
_OWN_COMMANDS = ("install", "i", "ci", "add", "publish", "exec", "dlx", "x", "audit", "version", "pack", "link")


def scripts(files: RepoFiles, folder: str) -> dict[str, str]:
    return {
        name: text
        for name, text in files.data(folder, "package.json", "scripts").items()
        if isinstance(text, str) and name.isprintable()
    }


def manager(files: RepoFiles, folder: str) -> str:
    for place in upwards(folder):
        declared = string(files.data(place, "package.json").get("packageManager")).partition("@")[0]
        if declared in MANAGERS:
            return declared
        if lock := files.first(place, *_LOCK_FILES):
            return _LOCK_FILES[posixpath.basename(lock)]
    return "npm"


def is_plug_and_play(files: RepoFiles, folder: str) -> bool:
    settings = files.nearest(folder, ".yarnrc.yml")
    return bool(settings and files.data("", settings).get("nodeLinker", "pnp") == "pnp")


def start(files: RepoFiles, folder: str, name: str) -> ShellStep:
    """The step that runs a script."""
    return ShellStep(posixpath.join(folder, "package.json"), folder, (manager(files, folder), "run", shlex.quote(name)))


def members(files: RepoFiles, folder: str) -> list[str]:
    """The folders of the workspace that `folder` is the root of."""
    declared = files.data(folder, "package.json").get("workspaces")
    lists = (table(declared), files.data(folder, "pnpm-workspace.yaml"), files.data(folder, "lerna.json"))
    patterns = [*strings(declared), *(pattern for each in lists for pattern in strings(each.get("packages")))]
    others = files.folders_with("package.json") - {folder} if patterns else ()
    inside = (place for place in others if is_within(place, folder))
    return sorted(place for place in inside if is_workspace_member(place.removeprefix(f"{folder}/"), patterns))


def started_by(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    if step.program in ("npm-run-all", "npm-run-all2", "run-s", "run-p", "concurrently"):
        return "", _several(files, step)
    if _EVERY_MEMBER.match(step.line) or (step.program in MANAGERS and _selected(step)):
        return _in_members(files, step)
    if step.program not in MANAGERS and step.argv[:2] != ("node", "--run"):
        return None
    for path in options(step.argv, *_FOLDER_OPTIONS):
        step = step.moved(path)
    place = skip_options(step.argv, 1, _WITH_VALUE)
    if step.argv[place : place + 1] in (("run",), ("run-script",)):
        place = skip_options(step.argv, place + 1, _WITH_VALUE)
    elif place < len(step.argv) and (step.argv[place] in _OWN_COMMANDS or step.line.startswith("bun test")):
        return None
    known, name = scripts(files, step.folder), "".join(step.argv[place : place + 1])
    if step.program == "pnpm" and (pattern := re.fullmatch(r"/(\^?)([\w:-]*)(\.[*+])?\$?/", name)):
        matching = (each for each in known if (each.startswith(pattern[2]) if pattern[1] else pattern[2] in each))
        return "", [step.running(start(files, step.folder, each).words) for each in matching]
    if name not in known:
        return None
    rest = step.words[place + 1 :]
    rest = rest[rest.index("--") + 1 :] if "--" in rest else () if step.program == "npm" else rest
    at = replace(step, source=posixpath.join(step.folder, "package.json"))
    texts = (known.get(f"pre{name}", ""), " ".join([known[name], *rest]), known.get(f"post{name}", ""))
    return name, [found for text in texts for found in shell.read(text, at)]


def is_orchestrated(call: CallTree) -> bool:
    """Whether the call uses Turborepo, Nx or a filter that we cannot read, so it cannot be split by package."""
    steps = [each.step for each in call.walk()]
    return any(step.program in ("turbo", "nx") or _UNREAD_FILTER.search(step.line) for step in steps)


def left_out(files: RepoFiles, call: CallTree) -> set[str]:
    """The members that a script passes over on purpose, with a filter such as `--filter=!docs`."""
    if not any(pattern.startswith("!") for each in call.walk() for pattern in _selected(each.step)):
        return set()
    return set(members(files, call.step.folder)) - {step.folder for step in call.programs}


def _selected(step: ShellStep) -> list[str]:
    if step.argv[:2] == ("yarn", "workspace"):
        return list(step.argv[2:3])
    return options(step.argv, "--filter", "-F", "--workspace", *(["-w"] if step.program == "npm" else []))


def _in_members(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    everyone, selected = members(files, step.folder), _selected(step)

    def matches(place: str, pattern: str) -> bool:
        name = string(files.data(place, "package.json").get("name"))
        by_name = fnmatchcase(name, pattern) or name.endswith(f"/{pattern}")
        return by_name or fnmatchcase(place, step.moved(pattern).folder) or bool(re.search(r"\.\.\.|[{\[^]", pattern))

    wanted = [pattern for pattern in selected if not pattern.startswith("!")] or ["*"]
    places = [
        place
        for place in everyone
        if any(matches(place, pattern) for pattern in wanted)
        and not any(matches(place, pattern[1:]) for pattern in selected if pattern.startswith("!"))
    ]
    words = {part for word in step.argv[1:] if word not in selected for part in word.rpartition("=")[2].split(",")}
    found = [
        replace(step, folder=place, words=start(files, place, name).words)
        for place in places
        for name in scripts(files, place)
        if name in words
    ]
    return ("", found) if found and words.isdisjoint(_OWN_COMMANDS) else None


def _several(files: RepoFiles, step: ShellStep) -> list[ShellStep]:
    found = []
    for word in (unquote(word) for word in step.words[1:] if not word.startswith("-")):
        short = re.fullmatch(r"(?:npm|pnpm|yarn|bun):(.*)", word)
        if step.program == "concurrently" and not short:
            found += shell.read(word, step) if " " in word else []
            continue
        pattern = short[1] if short else word.partition(" ")[0]
        names = [name for name in scripts(files, step.folder) if fnmatchcase(name, pattern)]
        names = [name for name in names if short or "**" in pattern or name.count(":") == pattern.count(":")]
        found += [step.running(start(files, step.folder, name).words) for name in names]
    return found
