"""A justfile's recipes."""

import re
from dataclasses import dataclass, field, replace

from wakeline.services.kit.paths import parent
from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import JUSTFILES, RepoFiles
from wakeline.services.planner.detection.steps import UNKNOWN, ShellStep, unquote

_QUOTED = r"""'[^']*'|"[^"]*\""""
_ASSIGNMENT = re.compile(r"(export\s+)?([\w-]+)\s*:=\s*(.*)")
_HEADER = re.compile(rf"""@?([\w-]+)((?:{_QUOTED}|[^:'"])*):(?!=)([^#]*)""")
_PARAMETER = re.compile(rf"([*+$]*)([\w-]+)(?:\s*=\s*({_QUOTED}|\S+))?")
_FOLDER = re.compile(r"""\[working-directory\s*[:(]\s*['"](.*)['"]""")


@dataclass
class JustRecipe:
    parameters: dict[str, str]
    needs: list[str]
    folder: str
    lines: list[str] = field(default_factory=list)


@dataclass
class Justfile:
    variables: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, JustRecipe] = field(default_factory=dict)


def recipes(files: RepoFiles, folder: str) -> list[str]:
    path = files.first(folder, *JUSTFILES)
    return list(files.parsed(path, _parse).recipes) if path else []


def started_by(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    if step.program != "just" or not (path := files.nearest(step.folder, *JUSTFILES)):
        return None
    justfile = files.parsed(path, _parse)
    name, *arguments = step.argv[1:] or [next(iter(justfile.recipes), "")]
    if not (recipe := justfile.recipes.get(name)):
        return None
    if arguments and not recipe.parameters:
        return "", [step.running(["just", name]), step.running(["just", *step.words[2:]])]
    values = justfile.variables | recipe.parameters | dict(zip(recipe.parameters, arguments, strict=False))
    at = replace(step, source=path, folder=parent(path), env={**step.env, **justfile.env})
    body = re.sub(r"\{\{\s*(.*?)\s*\}\}", lambda found: values.get(found[1], UNKNOWN), "\n".join(recipe.lines))
    found = [at.running(["just", need]) for need in recipe.needs]
    for line in [body] if body.startswith("#!") else body.replace("\\\n", " ").splitlines():
        start = replace(at, conditional=at.conditional or line.lstrip("@").startswith("-"))
        found += shell.read(line.lstrip("@-"), start.moved(recipe.folder))
    return name, found


def _parse(text: str) -> Justfile:
    justfile, recipe, folder = Justfile(), None, ""
    for line in filter(str.strip, text.splitlines()):
        if line[0].isspace():
            if recipe:
                recipe.lines.append(line.strip())
        elif assigned := _ASSIGNMENT.match(line):
            justfile.variables[assigned[2]] = _literal(assigned[3])
            justfile.env |= {assigned[2]: _literal(assigned[3])} if assigned[1] else {}
        elif moved := _FOLDER.match(line):
            folder = moved[1]
        elif header := _HEADER.match(line):
            parameters = {
                name: _literal(default) if default else "" if "*" in mark else UNKNOWN
                for mark, name, default in _PARAMETER.findall(header[2])
            }
            needs = re.findall(r"[\w-]+", re.sub(r"\(\s*([\w-]+)[^)]*\)", r"\1", header[3]))
            recipe = justfile.recipes[header[1]] = JustRecipe(parameters, needs, folder)
            folder = ""
    return justfile


def _literal(text: str) -> str:
    return unquote(text.strip()) if re.fullmatch(_QUOTED, text.strip()) else UNKNOWN
