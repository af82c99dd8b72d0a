"""What counts as a program, or as a part of one, in a folder of programs. Everything here blocks."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wakeline.services.workspace.local.worktree import children

MAX_SCRIPT_BYTES = 200_000
_PROGRAM = re.compile(rb"\x7fELF|#!|MZ")
_PLAIN_COMMAND = re.compile(rb"(?!export |machine )[a-z./][\w./-]* (?!=)")
"""A shell also runs a script that has no `#!`. On some disks every file is executable, so that alone says nothing."""
_LOADED = re.compile(r"[^.].*\.(so(\.\d+)*|jar|node|wasm)|m2\.conf|nvcc\.profile")
_LOADED_FOLDERS = ("lib", "lib64", "libexec", "node_modules", "crt", "global", "nodejs")
_SOURCE = re.compile(r"[^.].*\.(py|sh|bash|[cm]?js|rb|pl|pm|php|lua|awk|jq)")
_SHELL_FUNCTION = re.compile(rb"(?m)^(function +[\w:-]+|[\w:-]+ *\(\))\s*[{(]")
_IMPORT = re.compile(r"""\b(?:import|from|require(?:_relative)?|use)[ ('"./]+((?:[\w.-]+(?: as \w+)?, *)*[\w-]+)""")
_SETS_VARIABLES = re.compile(
    r"(?i)(pre|post)?(de)?activate(\.\w+|_this\.py)?|\.env.*|.*\.env"
    r"|(.*[._-])?(secret|credential|cred|token|password|key|env|config|setting|var)s?([._-].*)?\.(sh|bash|zsh|fish)"
)
_HOLDS_SETTINGS = re.compile(r"(?i)(.*[._-])?(secret|credential|cred|token|password|key|env|config|setting)s?(\.\w+)?")


def is_program(path: Path) -> bool:
    if _SETS_VARIABLES.fullmatch(path.name) or not (path.is_file() and os.access(path, os.X_OK)):
        return False
    start = _start(path, 200)
    is_plain = path.suffix in ("", ".sh") and not path.name.startswith(".")
    return not start or bool(_PROGRAM.match(start) or (is_plain and _PLAIN_COMMAND.match(start)))


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """The programs with what they load, and everything else. A link is harmless, since it shows nothing by itself."""
    entries = children(folder)
    needed = {path for path in entries if path.is_symlink() or is_program(path) or is_loaded(path)}
    sources = {path for path in entries if path not in needed and may_be_imported(path)}
    named = needed
    while sources and (named := _named_in(named, sources)):
        needed, sources = needed | named, sources - named
    return [path for path in entries if path in needed], [path for path in entries if path not in needed]


def is_loaded(path: Path) -> bool:
    return path.name in _LOADED_FOLDERS if path.is_dir() else bool(_LOADED.fullmatch(path.name))


def sets_variables(name: str) -> bool:
    return bool(_SETS_VARIABLES.fullmatch(name))


def may_be_imported(path: Path) -> bool:
    """A source file, or a folder that could have some."""
    if path.name.startswith(".") or sets_variables(path.name) or _HOLDS_SETTINGS.fullmatch(path.name):
        return False
    if not path.is_file():
        return path.is_dir()
    return bool(_SOURCE.fullmatch(path.name) if path.suffix else _SHELL_FUNCTION.search(_start(path, MAX_SCRIPT_BYTES)))


def _named_in(scripts: Iterable[Path], sources: Iterable[Path]) -> set[Path]:
    texts = (_start(path, MAX_SCRIPT_BYTES) for path in scripts if path.is_file() and b"\0" not in _start(path, 200))
    text = os.fsdecode(b"\n".join(texts))
    imported = set(re.findall(r"[\w-]+", " ".join(_IMPORT.findall(text))))
    return {
        path for path in sources if path.stem in imported or (f"/{path.name}/" if path.is_dir() else path.name) in text
    }


def _start(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return file.read(size)
    return b""
