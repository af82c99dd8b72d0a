"""Each folder's own environment, and the script by which a command's `cd` enters it and is recorded."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from wakeline.services.kit.paths import parent, upwards

MAX_NOTES = 20
SCRIPT = "activate.sh"
_PROGRAMS_IN = {"node_modules": "node_modules/.bin", "vendor": "vendor/bin"}
_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|requirements[^/]*\.txt|environment[^/]*\.ya?ml|package\.json)$"
)
# A command's own shell, and no subshell, writes each folder that it enters to a file, for inside/last_folder.py.
# A trap on EXIT would miss `exec`, a time-out and a command that sets a trap of its own. It also keeps bash alive
# beside its last program, where `pkill -f` finds it. So traps are only for what goes round the functions.
# The redirections keep `set -x` quiet, and this script's name out of the errors of `cd`.
_FOLLOWING = """\
_wakeline_record=${WAKELINE_FOLDER_FILE-}
unset BASH_ENV WAKELINE_FOLDER_FILE
_wakeline_enter() { :; }
_wakeline_note() {
    [[ -z $_wakeline_record || $BASHPID != $$ ]] || printf '%s\\0%s' "$PWD" "${OLDPWD-}" >|"$_wakeline_record" || :
}
_wakeline_move() {
    builtin "$@" || { _wakeline_said=$(set +x; builtin "$@" 2>&1); return 1; }
    _wakeline_enter
    _wakeline_note
}
if [[ $_wakeline_record ]]; then
    case $BASH_EXECUTION_STRING in *'builtin '[cp]*|*'command cd'*)
        trap '{ _wakeline_note; } 2>/dev/null' EXIT
    esac
    trap '{ _wakeline_note; } 2>/dev/null' RETURN
fi
_wakeline_fail() { printf 'bash: %s\\n' "${_wakeline_said#*: line *: }" >&2; return 1; }
cd() { { _wakeline_move cd "$@"; } 2>/dev/null || _wakeline_fail; }
pushd() { { _wakeline_move pushd "$@"; } 2>/dev/null || _wakeline_fail; }
popd() { { _wakeline_move popd "$@"; } 2>/dev/null || _wakeline_fail; }
"""
_SWITCHING = """\
_wakeline_enter() {{
    case $PWD/ in
{cases}
    esac
}}
_wakeline_switch() {{
    [ "$1" != "$_wakeline_entered" ] || return 1
    PATH=$2${{PATH/"$_wakeline_programs"/}} _wakeline_entered=$1 _wakeline_programs=$2
}}
_wakeline_entered={entered} _wakeline_programs={programs}
_wakeline_enter
"""


@dataclass(frozen=True)
class Activation:
    """What commands get in one folder and below it. The paths are as seen from inside the sandbox."""

    programs: tuple[Path, ...] = ()
    """Folders that go first on PATH."""
    variables: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What was chosen and why, in a few sentences for a person."""

    @property
    def prefix(self) -> str:
        return "".join(f"{folder}:" for folder in self.programs)

    def applied_to(self, environ: Mapping[str, str], script: Path) -> dict[str, str]:
        """The variables that a command starts with. BASH_ENV has bash read `script`, and bash expands its value."""
        bash_env = re.sub(r"([$`\\])", r"\\\1", str(script))
        return {**environ, **self.variables, "PATH": self.prefix + environ["PATH"], "BASH_ENV": bash_env}


def project_folders(paths: Iterable[str]) -> set[str]:
    return {parent(path) for path in paths if _MANIFEST.search(path)}


def package_programs(dependencies: Iterable[str], folder: str) -> list[str]:
    """Where the packages that are installed in the folder, or above it, have their programs."""
    installed = set(dependencies)
    places = ((f"{above}/".lstrip("/"), name) for above in upwards(folder) for name in _PROGRAMS_IN)
    return [start + _PROGRAMS_IN[name] for start, name in places if start + name in installed]


def to_be_installed(folder: str, projects: Iterable[str]) -> list[str]:
    """Where a set-up that runs in the folder is likely to put programs, which it then goes on to use."""
    above = [each for each in upwards(folder) if each in {folder, *projects}]
    return [str(PurePosixPath(each, name)) for each in above for name in (".venv/bin", "node_modules/.bin")]


def _notes_for(activations: Mapping[str, Activation], folder: str) -> tuple[str, ...]:
    return next((activations[above].notes for above in upwards(folder) if above in activations), ())


def explain_all(activations: Mapping[str, Activation], start: str) -> list[str]:
    """The working folder's notes, and then those that differ in each folder below it, after that folder's name."""
    notes = list(_notes_for(activations, start))
    for folder in sorted(each for each in activations if each != start and start in upwards(each)):
        inherited = _notes_for(activations, parent(folder))
        notes += [f"{folder}: {note}" for note in activations[folder].notes if note not in inherited]
    return notes if len(notes) <= MAX_NOTES else [*notes[:MAX_NOTES], f"There are {len(notes) - MAX_NOTES} more."]


def script(activations: Mapping[str, Activation], environ: Mapping[str, str], root: Path, start: str) -> str:
    """The script for BASH_ENV. Only a command's own shell reads it, so a suite's scripts get the real `cd`."""
    distinct: list[Activation] = []
    for each in activations.values():
        distinct += [] if each in distinct else [each]
    if len(distinct) == 1:
        return _FOLLOWING
    names = sorted({name for each in distinct for name in each.variables})
    varying = [name for name in names if len({each.variables.get(name) for each in distinct}) > 1]
    cases = [
        _case(root / folder, distinct.index(activations[folder]), activations[folder], environ, varying)
        for folder in sorted(activations, key=len, reverse=True)
    ]
    first = activations[start]
    fields = {"cases": "\n".join(cases), "entered": distinct.index(first), "programs": shlex.quote(first.prefix)}
    return _FOLLOWING + _SWITCHING.format_map(fields)


def _case(place: Path, number: int, activation: Activation, environ: Mapping[str, str], names: Sequence[str]) -> str:
    values = {**environ, **activation.variables}
    steps = [f"export {name}={shlex.quote(values[name])}" if name in values else f"unset {name}" for name in names]
    switch = f"_wakeline_switch {number} {shlex.quote(activation.prefix)} || return 0"
    return f"        {shlex.quote(f'{place}/')}*) {'; '.join([switch, *steps])} ;;"
