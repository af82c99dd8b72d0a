"""What a script loads from around it, as far as its text says. Nothing else in its folder is taken to be needed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.user_checkout import children, read_text

_OF_NODE = (".js", ".mjs", ".cjs", ".ts", ".mts")
_SUFFIXES = (".py", ".sh", ".rb", ".pl", *_OF_NODE)
_PYTHON_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
_RELATIVE = re.compile(r"""["'`](\.\.?/[\w./@-]{1,200})["'`]""")
_NAME = re.compile(r"""(?:["'`]|["')}]/)(\w[\w.-]{0,100}\.\w{1,5})(?=["'`\s])""")
"""A file's name in quotes, or after what looks like the script's own folder."""


def is_script(file: Path) -> bool:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return file.suffix in _SUFFIXES or opened.read(2) == b"#!"
    return False


def is_package(folder: Path) -> bool:
    return os.access(folder / "__init__.py", os.R_OK)


def loaded_by(script: Path) -> list[Path]:
    """Files that are named like secrets are left out, as are links, which could lead anywhere."""
    text, folder = read_text(script), script.parent
    names = {*_NAME.findall(text), *_python_modules(text, folder)}
    beside = [path for path in children(folder) if path.suffix and os.access(path, os.R_OK) and path.is_file()]
    found = [path for path in beside if path.name in names] + [folder / name for name in names if "." not in name]
    for relative in set(_RELATIVE.findall(text)):
        tried = (Path(os.path.normpath(f"{folder / relative}{end}")) for end in ("", *_OF_NODE, ".json", "/index.js"))
        found += [path for path in tried if is_script(path) or path in beside]
    if script.suffix in _OF_NODE or "node" in text.partition("\n")[0]:
        for name in ("package.json", "node_modules"):
            found += [each / name for each in script.parents if os.access(each / name, os.R_OK)][:1]
    return sorted(path for path in set(found) if _may_be_shown(path))


def _python_modules(text: str, folder: Path) -> Iterator[str]:
    for first, several in _PYTHON_IMPORT.findall(text):
        for name in [first] if first else re.findall(r"(?:^|,) *(\w+)", several):
            yield f"{name}.py"
            if any(each.suffix == ".py" for each in children(folder / name)):
                yield name


def _may_be_shown(path: Path) -> bool:
    if path.name == "node_modules":
        return True
    is_secret = path.name.startswith(".") or is_secret_name(path.name) or toolchains.sets_variables(path.name)
    return not is_secret and not path.is_symlink()
