"""cargo's settings."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from wakeline.services.kit.manifests import table
from wakeline.services.workspace.local.build_tools.settings import BuildSettings
from wakeline.services.workspace.local.user_checkout import read_text

_NAMES = ("config.toml", "config")
# cargo reads this file from any folder. `network.registries` writes the one in the home folder.
_FOR_EVERY_FOLDER = Path("/.cargo/config.toml")
_VARIABLE = re.compile(r"CARGO_(NET_OFFLINE|RESOLVER_\w+|REGISTRIES_\w+_PROTOCOL)|RUSTC_BOOTSTRAP")
_FLAG = re.compile(r"(?<!\S)(?:--cfg[ =]\w+|--cap-lints[ =]\w+|-[ADW] ?[\w:-]+)(?!\S)")
_GIT = ("git", "branch", "tag", "rev")
_OF_EACH = {
    "source": ("replace-with", "registry", "directory", "local-registry", *_GIT),
    "registries": ("index", "protocol"),
}
_OF_A_PATCH = ("path", "package", "version", "registry", *_GIT)
_PLAIN = {"net": ("offline",), "resolver": ("incompatible-rust-versions",)}
_MARKERS = {"directory": ".cargo-checksum.json", "local-registry": "*.crate", "path": "Cargo.toml"}


def collect(settings: BuildSettings) -> None:
    if not settings.checkout.named("Cargo.toml"):
        return
    for name in filter(_VARIABLE.fullmatch, settings.environ):
        settings.set(name, settings.environ[name])
    for name in ("RUSTFLAGS", "RUSTDOCFLAGS"):
        settings.set(name, " ".join(_FLAG.findall(settings.environ.get(name, ""))))
    home = settings.path(settings.environ.get("CARGO_HOME") or "~/.cargo", settings.root)
    found = settings.config_files(("Cargo.toml",), *(f".cargo/{name}" for name in _NAMES), above=True)
    for file in (*found, *filter(settings.is_readable, (home / name for name in _NAMES))):
        is_for_all = file.parent in (home, settings.home / ".cargo") and not file.is_relative_to(settings.root)
        kept = _allowed(settings, file)
        settings.write(_FOR_EVERY_FOLDER if is_for_all else file, tomlkit.dumps(kept))


def _allowed(settings: BuildSettings, file: Path) -> dict[str, Any]:
    try:
        config = tomllib.loads(read_text(file))
    except (ValueError, RecursionError):
        return {}

    def mounted(value: str, marker: str) -> str:
        settings.mount(folder := settings.path(value, file.parent.parent), marker, file)
        # With no sandbox, the tree is not at the checkout's path.
        return value if file.is_relative_to(settings.root) and folder.is_relative_to(settings.root) else str(folder)

    def only(entry: object, keys: tuple[str, ...]) -> dict[str, object]:
        given = {key: value for key, value in table(entry).items() if key in keys and isinstance(value, str | bool)}
        return {key: mounted(str(value), _MARKERS[key]) if key in _MARKERS else value for key, value in given.items()}

    kept: dict[str, Any] = {name: only(config.get(name), keys) for name, keys in _PLAIN.items()}
    for section, keys in _OF_EACH.items():
        kept[section] = {name: only(each, keys) for name, each in table(config, section).items()}
    kept["patch"] = {
        source: {name: only(each, _OF_A_PATCH) for name, each in table(crates).items()}
        for source, crates in table(config, "patch").items()
    }
    if isinstance(paths := config.get("paths"), list):
        kept["paths"] = [mounted(str(each), "Cargo.toml") for each in paths]
    flags = table(config, "build").get("rustflags", "")
    if allowed := _FLAG.findall(" ".join(map(str, flags)) if isinstance(flags, list) else str(flags)):
        kept["build"] = {"rustflags": " ".join(allowed).split() if isinstance(flags, list) else " ".join(allowed)}
    return {name: value for name, value in kept.items() if value}
