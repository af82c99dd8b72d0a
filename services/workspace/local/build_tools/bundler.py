"""Bundler's and Ruby's settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local.build_tools.settings import BuildSettings, without_comments, words
from wakeline.services.workspace.local.user_checkout import read_text
from wakeline.services.workspace.network.registries import is_harmless

_GEMFILES = ("Gemfile", "gems.rb")
_CONFIG = ".bundle/config"
_ALLOWED = re.compile(r"BUNDLE_(PATH|WITH|WITHOUT|ONLY|GEMFILE|LOCKFILE|CACHE_PATH|VERSION|LOCAL__\w+)")
_SETTING = re.compile(r"""(?m)^(BUNDLE_\w+): *["']?([^"'\\#\n]*?)["']?[ \t]*(?:#.*)?$""")
_OPTION = re.compile(r"-(w|W[\w:-]*|[EK][\w:-]+|[rI][\w./-]+)|--(enable|disable)[\w=,-]+|--yjit")
_DECLARATION = re.compile(
    r"(?m)^[ \t]*(gem|gemspec|source|ruby|group|platforms?|path|git|github|git_source|eval_gemfile|eval|instance_eval"
    r"|@?dependencies|if|unless|elsif|else|case|when|begin|rescue|end)\b(.*[,(\[{]\s*\n)*.*"
    r"""|^.*\bdo *(\|.*\|)? *$|^[ \t]*\w+ *= *["'][~<>= ]*\d{1,2}(\.\d{1,2})+["'] *$"""
)
"""The lines of an untracked Gemfile that a sandbox gets: Bundler's calls, the blocks around them, and versions."""
_SETS_A_VARIABLE = re.compile(r"\bENV\[[^\]]*\] *(\|\|)?=(?![=~])[^;\n]*")
_READ_VARIABLE = re.compile(r"""\bENV(?:\[|\.(?:fetch|key\?|include\?|has_key\?)[( ])\s*["'](\w+)["']""")


def collect(settings: BuildSettings) -> None:
    environ = settings.environ
    given = _allowed(environ)
    for name, value in given.items():
        settings.set(name, value)
    _collect_load_path(settings)
    own = Path(environ.get("BUNDLE_USER_HOME") or settings.home / ".bundle", "config")
    everywhere = _read(Path(environ.get("BUNDLE_USER_CONFIG") or own))
    settings.write(settings.home / _CONFIG, _text(everywhere))
    for folder in sorted({(settings.root / path).parent for path in settings.checkout.named(*_GEMFILES)}):
        config = settings.path(environ.get("BUNDLE_APP_CONFIG") or ".bundle", folder) / "config"
        local = _read(config) if settings.is_readable(config) else {}
        settings.write(folder / _CONFIG, _text(local))
        _mount_named_folders(settings, folder, {"BUNDLE_PATH": ".bundle"}, None)
        for values, named_in in ((everywhere, None), (given, None), (local, config)):
            _mount_named_folders(settings, folder, values, named_in)
        for name in (*_GEMFILES, "Gemfile.local", *(path.name for path in folder.glob("*.gemspec"))):
            _collect_gemfile(settings, folder / name)


def _allowed(values: Mapping[str, str]) -> dict[str, str]:
    """Bundler stores a login under its host's name, with `__` for each dot, so such names are left out."""
    return {
        name: value
        for name, value in values.items()
        if _ALLOWED.fullmatch(name)
        or (re.fullmatch(r"BUNDLE_(PATH__SYSTEM|(?!.*__)\w+)", name) and is_harmless(name, value))
    }


def _read(config: Path) -> dict[str, str]:
    return _allowed(dict(_SETTING.findall(read_text(config))))


def _text(values: Mapping[str, str]) -> str:
    return "---\n" * bool(values) + "".join(f'{name}: "{value}"\n' for name, value in values.items())


def _mount_named_folders(
    settings: BuildSettings, folder: Path, values: Mapping[str, str], named_in: Path | None
) -> None:
    for name, value in values.items():
        path = settings.path(value, folder)
        if name == "BUNDLE_PATH":
            # Only the folder `ruby` has gems, and `.bundle` may have logins beside it.
            for each in (path, folder / "vendor/bundle"):
                settings.mount(each / "ruby", "specifications", named_in, is_written=True)
        elif name == "BUNDLE_CACHE_PATH":
            settings.mount(path, "*.gem", named_in)
        elif name.startswith("BUNDLE_LOCAL__"):
            settings.mount(path, "*.gemspec", named_in)
        elif name == "BUNDLE_GEMFILE" and (not named_in or settings.is_users(named_in) or not settings.is_users(path)):
            _collect_gemfile(settings, path)
            if settings.is_readable(lock := Path(f"{path}.lock")):
                settings.write(lock, read_text(lock))
            if path.parent != folder and settings.is_readable(config := path.parent / _CONFIG):
                settings.write(config, _text(local := _read(config)))
                _mount_named_folders(settings, path.parent, {key: local[key] for key in local if key != name}, config)


def _collect_gemfile(settings: BuildSettings, gemfile: Path) -> None:
    """A variable that a Gemfile reads is passed on only if it is a switch, or the Gemfile spells out its value."""
    text = read_text(gemfile) if settings.is_readable(gemfile) else ""
    if gemfile.suffix != ".gemspec":
        code = _SETS_A_VARIABLE.sub("nil", without_comments(text, "#.*"))
        settings.write(gemfile, "".join(f"{found[0]}\n" for found in _DECLARATION.finditer(code)))
    for name in _READ_VARIABLE.findall(text):
        value = settings.environ.get(name, "")
        is_known = re.fullmatch(r"[\w.-]{1,20}", value) and (f'"{value}"' in text or f"'{value}'" in text)
        if is_harmless(name, value) or (is_known and not is_secret_name(name)):
            settings.set(name, value)


def _collect_load_path(settings: BuildSettings) -> None:
    given = words(re.sub(r"(?<!\S)(-[rI]) +", r"\1", settings.environ.get("RUBYOPT", "")))
    # A file that is required by its full path, as an editor's debugger is, is not in the sandbox.
    options = [word for word in given if _OPTION.fullmatch(word) and not word.startswith("-r/")]
    settings.set("RUBYOPT", " ".join(options))
    settings.set("RUBYLIB", library := settings.environ.get("RUBYLIB", ""))
    for entry in filter(None, [*library.split(os.pathsep), *(word[2:] for word in options if word.startswith("-I"))]):
        settings.mount(settings.path(entry, settings.root), "*.rb")
