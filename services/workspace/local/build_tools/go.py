"""Go's settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wakeline.services.workspace.local.build_tools.carried import Carried
from wakeline.services.workspace.local.toolchains import user_config
from wakeline.services.workspace.local.worktree import read_text

_ALLOWED = ("GO111MODULE", "GONOPROXY", "GOINSECURE", "GOTOOLCHAIN", "GOEXPERIMENT", "GODEBUG", "CGO_ENABLED")
_FLAG = re.compile(
    r"--?(mod|modfile|modcacherw|tags|buildvcs|trimpath|vet|race|short|count|p|parallel|timeout)(=[\w.,/!-]*)?"
)
_LOCAL_MODULE = re.compile(r"""(?m)(?:^\s*(?:use\s+)?|=>\s*)"?(\.{0,2}/[^\s"/][^\s"]*)""")


def effective(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables, over what `go env -w` has stored."""
    return _stored(environ) | {name: value for name, value in environ.items() if value}


def carry(carried: Carried) -> None:
    if not any(path.endswith(".go") for path in carried.worktree.tracked):
        return
    stored, settings = _allowed(_stored(carried.environ)), effective(carried.environ)
    carried.write(carried.home / ".config/go/env", "".join(f"{name}={value}\n" for name, value in stored.items()))
    for name, value in _allowed(carried.environ).items():
        carried.set(name, value)
    for proxy in re.split("[,|]", settings.get("GOPROXY", "")):
        if proxy.startswith("file:"):
            carried.show(carried.path(proxy, carried.root), "@v")
    mode = settings.get("GO111MODULE")
    if mode == "off" or (mode == "auto" and not carried.worktree.named("go.mod")):
        _carry_gopath(carried, settings)
    for name in re.findall(r"-modfile=(\S+)\.mod\b", settings.get("GOFLAGS", "")):
        for suffix in (".mod", ".sum"):
            _carry_module_file(carried, carried.path(name + suffix, carried.root))
    carried.set("GOWORK", work := settings.get("GOWORK", ""))
    found = [Path(work)] if work.startswith("/") else carried.config_files(("go.mod",), "go.work", above=True)
    for file in found if work != "off" else ():
        for each in (file, Path(f"{file}.sum")):
            _carry_module_file(carried, each)


def _stored(environ: Mapping[str, str]) -> dict[str, str]:
    text = read_text(Path(environ.get("GOENV") or user_config(environ) / "go/env"))
    return dict(re.findall(r"(?m)^(C?GO\w+)=(.+)$", text))


def _allowed(settings: Mapping[str, str]) -> dict[str, str]:
    kept = {name: settings.get(name, "") for name in _ALLOWED}
    kept["GOFLAGS"] = " ".join(filter(_FLAG.fullmatch, settings.get("GOFLAGS", "").split()))
    return {name: value for name, value in kept.items() if value}


def _carry_gopath(carried: Carried, settings: Mapping[str, str]) -> None:
    """The sandbox's own comes first, since Go writes to that one."""
    own = str(carried.home / "go")
    entries = [each for each in settings.get("GOPATH", own).split(os.pathsep) if each.startswith("/")]
    carried.set("GOPATH", os.pathsep.join(dict.fromkeys([own, *entries])))
    for entry in entries:
        carried.show(carried.path(entry, carried.root) / "src", "*.go")


def _carry_module_file(carried: Carried, file: Path) -> None:
    if carried.is_readable(file):
        text = re.sub(r"(?m)(^|\s)//.*", "", read_text(file))
        carried.write(file, text)
        for module in _LOCAL_MODULE.findall(text):
            carried.show(carried.path(module, file.parent), "go.mod", file)
