"""Splits a check's command into parts that run separately: its groups, and the steps of its package scripts."""

import json
import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from wakeline.contracts.check_results import LEADING_FAILURES, CommandResult, TestStatus
from wakeline.services.kit.command_groups import groups, is_setting, preparation, steps
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.suite_output import ran_something

MAX_FAILING = 50
MAX_OUTPUT_CHARS = 12_000
LEAST_OUTPUT_CHARS = 2000
MAX_NESTING = 4

Read = Callable[[str], Awaitable[bytes | None]]

_SCRIPT_CALL = re.compile(
    r"(?P<variables>(?:\w+=\S* +)*)(?P<manager>npm|pnpm|yarn|bun)(?: +(?:-s|--silent))?(?P<run> +run(?:-script)?)?"
    r"(?: +(?:-s|--silent))? +(?P<name>\w[\w:.-]*)(?: +-- +(?P<arguments>[^;&|<>]*))?"
)
_CD = re.compile(r"""cd +(?:-- +)?(?:'([^']*)'|"([^"$`\\]*)"|((?!-)[^\s'"$`\\~*]+))""")
_SHELL_SETTINGS = (".npmrc", ".yarnrc", "pnpm-workspace.yaml")
_OF_YARN_AND_PNPM = ("audit", "dedupe", "install", "licenses", "outdated", "pack")
_SHELL_VARIABLES = ("npm_config_script_shell", "pnpm_config_script_shell")


@dataclass(frozen=True)
class ScriptStep:
    """One `&&` step of a package script. The package manager still starts it, so it has the script's environment."""

    script: str
    text: str
    lifecycle_scripts: tuple[str, ...]
    """The names of the requested script and of its `pre` and `post` scripts."""

    def shell(self, mark: str) -> str:
        """A script that replaces the package manager's shell. It runs only this step, and creates the file `mark`."""
        return f"""#!/bin/sh
unset {" ".join(_SHELL_VARIABLES)}
case $npm_lifecycle_event in
    {self.script}) : > {shlex.quote(mark)}; exec sh -c {shlex.quote(self.text)} ;;
    {"|".join(self.lifecycle_scripts)}) : > {shlex.quote(mark)} ;;
    *) exec sh "$@" ;;
esac
"""

    @staticmethod
    def selecting_shell(shell: str) -> str:
        """A shell command that makes the package manager use the shell at this path."""
        place = shlex.quote(shell)
        return f"chmod +x {place} && export " + " ".join(f"{name}={place}" for name in _SHELL_VARIABLES)


@dataclass(frozen=True)
class Part:
    group: str
    command: str
    """The shell command to start. It differs from `group` when a nested package script is called directly."""
    step: ScriptStep | None = None
    can_run_apart: bool = True

    @property
    def folder(self) -> str:
        return folder_of(self.command)

    def command_line(self, *first: str, rewrite: Callable[[str], str] = str) -> str:
        """The command line, with `first` inserted after any leading `cd`, since a `cd` can change the environment."""
        settings, others = preparation(self.command)
        rest = " && ".join(map(rewrite, others))
        # Without a `cd`, the command may be no plain chain, and start with `server &`.
        return " && ".join([*settings, *first, rest]) if settings else "; ".join([*first, rest])


def folder_of(command: str) -> str:
    """The folder that the command's leading `cd` steps enter, relative to the working folder. Empty if none."""
    folder = ""
    for step in preparation(command)[0]:
        if found := _CD.fullmatch(step):
            folder = posixpath.normpath(posixpath.join(folder, found[1] or found[2] or found[3] or "."))
    return "" if folder == "." else folder


def programs_by_folder(command: str) -> list[tuple[str, str]]:
    """Each step of each group as (folder, command), without steps such as `cd` that only prepare the shell."""
    apart = (step for group in groups(command) for step in _separate_steps(group))
    return [(folder_of(step), preparation(step)[1][-1]) for step in apart]


async def parts_by_group(command: str, read: Read) -> list[list[Part]]:
    return [await _of_script(Part(group, group), read, MAX_NESTING) for group in groups(command)]


async def _of_script(part: Part, read: Read, nesting: int) -> list[Part]:
    settings, others = preparation(part.command)
    call = _SCRIPT_CALL.fullmatch(" && ".join(others).strip())
    if not call or not nesting or _is_built_in(call) or any(map(_enters_unknown_folder, settings)):
        return [part]
    scripts, name = _scripts(await read(posixpath.join(part.folder, "package.json"))), call["name"]
    if name not in scripts:
        return [part]
    scripts[name] += f" {call['arguments']}" if call["arguments"] else ""
    names = (f"pre{name}", name, f"post{name}")
    found: list[Part] = []
    for step in (ScriptStep(each, text, names) for each in names for text in _separate_steps(scripts.get(each, ""))):
        direct = " && ".join([*settings, call["variables"] + step.text])
        inner = await _of_script(Part(part.group, direct), read, nesting - 1)
        found += inner if len(inner) > 1 else [replace(part, step=step)]
    texts = [await read(posixpath.join(folder, file)) for folder in {"", part.folder} for file in _SHELL_SETTINGS]
    has_own_shell = any(re.search(rb"(?i)script-?shell|shell-?emulator", text or b"") for text in texts)
    return [replace(each, can_run_apart=not has_own_shell) for each in found] if len(found) > 1 else [part]


def _is_built_in(call: re.Match[str]) -> bool:
    """Whether it is the package manager's own command, such as `npm audit`, which no script can override."""
    if call["manager"] == "npm":
        return not call["run"] and call["name"] != "test"
    return not call["run"] and (call["manager"] == "bun" or call["name"] in _OF_YARN_AND_PNPM)


def _enters_unknown_folder(step: str) -> bool:
    return bool(re.match(r"(cd|pushd|popd)\b", step)) and not _CD.fullmatch(step)


def _scripts(package: bytes | None) -> dict[str, str]:
    try:
        return {name: text for name, text in json.loads(package or b"")["scripts"].items() if isinstance(text, str)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _separate_steps(script: str) -> list[str]:
    """Splits a script at `&&`. Each step is prefixed with the earlier `cd` and `export` steps that it relies on."""
    found = steps(script) if script.strip() else []
    return [
        " && ".join([*filter(is_setting, found[:number]), step])
        for number, step in enumerate(found)
        if not is_setting(step) or number == len(found) - 1
    ]


def as_one(command: str, parts: Sequence[CommandResult]) -> CommandResult:
    """Combines the parts' results into that of the whole command. The caller fills in `results`."""
    if len(parts) == 1:
        return parts[0].model_copy(update={"command": command})
    failed = [part for part in parts if not part.passed]
    shown = [part for part in failed or parts if part.output.strip()]
    room = max(MAX_OUTPUT_CHARS // (len(shown) or 1), LEAST_OUTPUT_CHARS)
    printed = "\n".join(f"$ {part.command}\n{clip_output(part.output, room)}" for part in shown)
    statuses: tuple[TestStatus, ...] = ("passed", "failed", "skipped")
    counted = [part.counts for part in parts if part.counts]
    covered = [part.coverage for part in parts if part.coverage is not None]
    tested = [
        part for part in parts if not part.no_tests and (part.counts or not part.passed or ran_something(part.output))
    ]
    return CommandResult(
        command=command,
        exit_code=next((part.exit_code for part in sorted(failed, key=lambda part: bool(part.cannot_run))), 0),
        timed_out=any(part.timed_out for part in parts),
        seconds=round(sum(part.seconds for part in parts), 3),
        output=clip_output(printed, MAX_OUTPUT_CHARS),
        cannot_run=parts[0].cannot_run if all(part.cannot_run for part in parts) else None,
        counts={status: sum(each.get(status, 0) for each in counted) for status in statuses} if counted else None,
        failing=tuple(name for part in parts for name in part.failing)[:MAX_FAILING],
        messages=dict([each for part in parts for each in part.messages.items()][:LEADING_FAILURES]),
        no_tests=not tested and any(part.no_tests for part in parts),
        coverage=covered[0] if len(covered) == 1 else None,
        parts=tuple(
            part.model_copy(update={"output": clip_output(part.output, LEAST_OUTPUT_CHARS if part.passed else room)})
            for part in parts
        ),
    )
