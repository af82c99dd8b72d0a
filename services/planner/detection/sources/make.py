"""A Makefile's targets, as far as they can be read without running Make."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import MAKEFILES, RepoFiles, resolve
from wakeline.services.planner.detection.steps import UNKNOWN, ShellStep, anchor, options

MAX_NESTING = 8
MAX_LINE_CHARS = 5_000

_ASSIGNMENT = re.compile(r"(export\s+|override\s+)?([\w.-]+)\s*([:?+!]*)=\s*(.*)")
_RULE = re.compile(r"([^:=#\s][^:=#]*)::?(?!:*=)([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]|\$\(([^()]|\([^()]*\))*\)|\$[@<^*?]")
_BUILT_IN = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "c++"}
_WITH_VALUE = ("-C", "--directory", "-f", "--file")


@dataclass
class Makefile:
    variables: dict[str, str] = field(default_factory=dict)
    exported: list[str] = field(default_factory=list)
    needs: dict[str, list[str]] = field(default_factory=dict)
    """By target, its prerequisites."""
    recipes: dict[str, list[str]] = field(default_factory=dict)
    includes: list[str] = field(default_factory=list)


def targets(files: RepoFiles, folder: str) -> list[str]:
    return list(dict.fromkeys(name for makefile in _makefiles(files, folder) for name in makefile.needs))


def started_by(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    if step.program != "make" or options(step.argv, "-f", "--file"):
        return None
    for path in options(step.argv, "-C", "--directory"):
        step = step.moved(path)
    plain = [word for before, word in pairwise(step.argv) if before not in _WITH_VALUE]
    given = dict(word.split("=", 1) for word in plain if re.match(r"\w+=", word))
    known = targets(files, step.folder)
    named = [word for word in plain if not re.match(r"-|\w+=|\d+$", word)]
    named = named or [name for name in known if not name.startswith(".")][:1]
    if not named or any(name not in known for name in named):
        return None
    if len(named) > 1:
        return "", [step.running(["make", name]) for name in named]
    return named[0], _recipe(files, step, named[0], given)


def _recipe(files: RepoFiles, step: ShellStep, target: str, given: dict[str, str]) -> list[ShellStep]:
    makefiles, known = _makefiles(files, step.folder), targets(files, step.folder)
    variables = _BUILT_IN | dict.fromkeys(("CURDIR", "PWD"), anchor(step.folder))
    variables |= {name: value for each in makefiles for name, value in each.variables.items()} | given
    env = {name: _expand(variables[name], variables) for each in makefiles for name in each.exported}
    at = replace(step, source=files.first(step.folder, *MAKEFILES) or "", env={**step.env, **env})
    needs = _expand(" ".join(need for each in makefiles for need in each.needs.get(target, ())), variables).split()
    found = [at.running(["make", need]) for need in needs if need in known]
    for line in (line for each in makefiles for line in each.recipes.get(target, ())):
        text = _expand(line, variables | {"@": target})
        command = text.lstrip("@+- \t")
        is_ignored = "-" in text.removesuffix(command)
        found += shell.read(command, replace(at, conditional=at.conditional or is_ignored))
    return found


def _makefiles(files: RepoFiles, folder: str) -> list[Makefile]:
    if not (path := files.first(folder, *MAKEFILES)):
        return []
    main = files.parsed(path, _parse)
    return [main, *(files.parsed(other, _parse) for name in main.includes if (other := resolve(folder, name)))]


def _parse(text: str) -> Makefile:
    """Conditionals are not evaluated, so both of their branches are read."""
    makefile = Makefile()
    current: list[str] = []
    for line in re.sub(r"\\\n\s*", " ", text).splitlines():
        if line.startswith("\t"):
            for target in current:
                makefile.recipes.setdefault(target, []).append(line)
        elif assigned := _ASSIGNMENT.match(line.partition("#")[0].strip()):
            prefix, name, operator, value = assigned.groups()
            before = makefile.variables.get(name)
            if operator != "?" or before is None:
                value = f"{before} {value}" if operator == "+" and before else value
                makefile.variables[name] = UNKNOWN if operator == "!" else value
            makefile.exported += [name] if (prefix or "").startswith("export") else []
        elif re.match(r"-?include\s", line):
            makefile.includes += line.split()[1:]
        elif rule := _RULE.match(line):
            current = _expand(rule[1], makefile.variables).split()
            for target in current:
                makefile.needs.setdefault(target, []).extend([] if "=" in rule[2] else rule[2].split())
                makefile.recipes.setdefault(target, []).extend(filter(None, [rule[3]]))
    return makefile


def _expand(text: str, variables: dict[str, str]) -> str:
    """Expands variables. A function call becomes `UNKNOWN`, and a variable that nothing sets is empty."""

    def value(found: re.Match[str]) -> str:
        if found[0] == "$$" or found[0] == UNKNOWN:
            return found[0]
        return variables.get(found[1], "") if found[1] else variables.get(found[0][1:], UNKNOWN)

    text = text.replace("$(shell pwd)", "$(CURDIR)")
    for _ in range(MAX_NESTING):
        if "$" not in text or len(text) > MAX_LINE_CHARS:
            break
        text = _REFERENCE.sub(value, text)
    return text.replace("$$", "$")
