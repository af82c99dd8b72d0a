"""Bundler's and Ruby's settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local.build_tools.carried import Carried, words
from wakeline.services.workspace.local.worktree import read_text
from wakeline.services.workspace.network.addresses import is_switch

_GEMFILES = ("Gemfile", "gems.rb")
_CONFIG = ".bundle/config"
_ALLOWED = re.compile(r"BUNDLE_(PATH|WITH|WITHOUT|ONLY|GEMFILE|LOCKFILE|CACHE_PATH|VERSION|LOCAL__\w+)")
_SETTING = re.compile(r"""(?m)^(BUNDLE_\w+): *["']?([\w./:,+ ~-]*?)["']?\s*$""")
_OPTION = re.compile(r"-(w|W[\w:-]*|[EK][\w:-]+|[rI][\w./-]+)|--(enable|disable)[\w=,-]+|--yjit")
_DECLARATION = re.compile(
    r"(?m)^[ \t]*(gem|gemspec|source|ruby|group|platforms?|path|git|github|git_source|eval_gemfile|eval|instance_eval"
    r"|@?dependencies|if|unless|elsif|else|case|when|end)\b(.*[,(\[{]\s*\n)*.*"
)
_READ_VARIABLE = re.compile(r"""\bENV(?:\[|\.(?:fetch|key\?|include\?|has_key\?)[( ])\s*["'](\w+)["']""")


def carry(carried: Carried) -> None:
    environ = carried.environ
    given = _allowed(environ)
    for name, value in given.items():
        carried.set(name, value)
    _carry_load_path(carried)
    own = Path(environ.get("BUNDLE_USER_HOME") or carried.home / ".bundle", "config")
    everywhere = _read(Path(environ.get("BUNDLE_USER_CONFIG") or own))
    carried.write(carried.home / _CONFIG, _text(everywhere))
    for folder in sorted({(carried.root / path).parent for path in carried.worktree.named(*_GEMFILES)}):
        config = carried.path(environ.get("BUNDLE_APP_CONFIG") or ".bundle", folder) / "config"
        local = _read(config) if carried.is_readable(config) else {}
        carried.write(folder / _CONFIG, _text(local))
        _follow(carried, folder, {"BUNDLE_PATH": ".bundle"}, None)
        for settings, named_in in ((everywhere, None), (given, None), (local, config)):
            _follow(carried, folder, settings, named_in)
        for name in (*_GEMFILES, "Gemfile.local", *(path.name for path in folder.glob("*.gemspec"))):
            _carry_gemfile(carried, folder / name)


def _allowed(settings: Mapping[str, str]) -> dict[str, str]:
    """A login is stored under its host's name, in which a dot is `__`."""
    return {
        name: value
        for name, value in settings.items()
        if _ALLOWED.fullmatch(name)
        or (re.fullmatch(r"BUNDLE_(PATH__SYSTEM|(?!.*__)\w+)", name) and is_switch(name, value))
    }


def _read(config: Path) -> dict[str, str]:
    return _allowed(dict(_SETTING.findall(read_text(config))))


def _text(settings: Mapping[str, str]) -> str:
    return "---\n" * bool(settings) + "".join(f'{name}: "{value}"\n' for name, value in settings.items())


def _follow(carried: Carried, folder: Path, settings: Mapping[str, str], named_in: Path | None) -> None:
    for name, value in settings.items():
        path = carried.path(value, folder)
        if name == "BUNDLE_PATH":
            # Only the folder `ruby` has gems, and `.bundle` may have logins beside it.
            for each in (path, folder / "vendor/bundle"):
                carried.show(each / "ruby", "specifications", named_in, is_written=True)
        elif name == "BUNDLE_CACHE_PATH":
            carried.show(path, "*.gem", named_in)
        elif name.startswith("BUNDLE_LOCAL__"):
            carried.show(path, "*.gemspec", named_in)
        elif name == "BUNDLE_GEMFILE" and (not named_in or carried.is_users(named_in) or not carried.is_users(path)):
            _carry_gemfile(carried, path)
            if carried.is_readable(lock := Path(f"{path}.lock")):
                carried.write(lock, read_text(lock))
            if path.parent != folder and carried.is_readable(config := path.parent / _CONFIG):
                carried.write(config, _text(local := _read(config)))
                _follow(carried, path.parent, {key: local[key] for key in local if key != name}, config)


def _carry_gemfile(carried: Carried, gemfile: Path) -> None:
    """A Gemfile may choose gems by a variable. It gets only a switch, or a value that it spells out itself."""
    text = read_text(gemfile) if carried.is_readable(gemfile) else ""
    if gemfile.suffix != ".gemspec":
        carried.write(gemfile, "".join(f"{found[0]}\n" for found in _DECLARATION.finditer(text)))
    for name in _READ_VARIABLE.findall(text):
        value = carried.environ.get(name, "")
        is_known = re.fullmatch(r"[\w.-]{1,20}", value) and (f'"{value}"' in text or f"'{value}'" in text)
        if is_switch(name, value) or (is_known and not is_secret_name(name)):
            carried.set(name, value)


def _carry_load_path(carried: Carried) -> None:
    given = words(re.sub(r"(?<!\S)(-[rI]) +", r"\1", carried.environ.get("RUBYOPT", "")))
    # A file that is required by its full path, as an editor's debugger is, is not in the sandbox.
    options = [word for word in given if _OPTION.fullmatch(word) and not word.startswith("-r/")]
    carried.set("RUBYOPT", " ".join(options))
    carried.set("RUBYLIB", library := carried.environ.get("RUBYLIB", ""))
    for entry in filter(None, [*library.split(os.pathsep), *(word[2:] for word in options if word.startswith("-I"))]):
        carried.show(carried.path(entry, carried.root), "*.rb")
