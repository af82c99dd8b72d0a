"""What a script loads from around it, as far as its text says. Nothing else in its folder is taken to be needed."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.user_checkout import children, read_text

_OF_NODE = (".js", ".mjs", ".cjs", ".ts", ".mts")
_SUFFIXES = (".py", ".sh", ".rb", ".pl", *_OF_NODE)
_PYTHON_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
_RELATIVE = re.compile(r"""["'`](\.\.?/[\w./@-]{1,200})["'`]""")
_PATH = re.compile(r"""(?:["'`](?:\./)?|["')}]/)(\w[\w./-]{0,200})(?=["'`\s])""")
"""A name or a relative path in quotes, or after what looks like the script's own folder."""
_SUFFIX = re.compile(r"""["'`](\.\w{1,5})["'`]""")
"""As in `Path(__file__).with_suffix(".json")`."""


def is_script(file: Path) -> bool:
    """A data file is never opened, since it could be a sign-in."""
    with suppress(OSError):
        if file.is_file() and (file.suffix in _SUFFIXES or not file.suffix or os.access(file, os.X_OK)):
            with file.open("rb") as opened:
                return file.suffix in _SUFFIXES or opened.read(2) == b"#!"
    return False


def is_package(folder: Path) -> bool:
    return os.access(folder / "__init__.py", os.R_OK)


def loaded_by(script: Path) -> list[Path]:
    """Files that are named like secrets are left out, as are links, which could lead anywhere."""
    text, folder = read_text(script), script.parent
    names = set(_PATH.findall(text))
    names |= {own + suffix for own in (script.stem, script.name) for suffix in _SUFFIX.findall(text)}
    found = [*_named_files(folder, names), *_python_modules(text, folder)]
    for relative in set(_RELATIVE.findall(text)):
        tried = (Path(os.path.normpath(f"{folder / relative}{end}")) for end in ("", *_OF_NODE, ".json", "/index.js"))
        found += [path for path in tried if is_script(path) or (path.parent == folder and _is_data(path))]
    if script.suffix in _OF_NODE or "node" in text.partition("\n")[0]:
        for name in ("package.json", "node_modules"):
            found += [each / name for each in script.parents if os.access(each / name, os.R_OK)][:1]
    return sorted(path for path in set(found) if _may_be_shown(path))


def _named_files(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Each part of a file's path has to be named, so that a common word in quotes shows no whole folder."""
    beside = {path.name for path in children(folder)}
    for parts in (Path(name).parts for name in names if name.partition("/")[0] in beside):
        paths = list(accumulate(parts, Path.joinpath, initial=folder))[1:]
        if all(os.access(path, os.R_OK) and _may_be_shown(path) for path in paths):
            yield from paths[-1:] if _is_data(paths[-1]) else _named_files(paths[-1], names)


def _is_data(path: Path) -> bool:
    return bool(path.suffix) and os.access(path, os.R_OK) and path.is_file()


def _python_modules(text: str, folder: Path) -> Iterator[Path]:
    for first, several in _PYTHON_IMPORT.findall(text):
        for name in [first] if first else re.findall(r"(?:^|,) *(\w+)", several):
            yield from filter(_is_data, [folder / f"{name}.py"])
            # `import code` does not load the user's ~/code.
            has_modules = any(each.suffix == ".py" for each in children(folder / name))
            if is_package(folder / name) or (has_modules and name not in sys.stdlib_module_names):
                yield folder / name


def _may_be_shown(path: Path) -> bool:
    if path.name == "node_modules":
        return True
    is_secret = path.name.startswith(".") or is_secret_name(path.name) or toolchains.sets_variables(path.name)
    return not is_secret and not path.is_symlink()
