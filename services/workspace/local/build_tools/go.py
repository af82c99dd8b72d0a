"""Go's settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wakeline.services.workspace.local.build_tools.settings import BuildSettings
from wakeline.services.workspace.local.toolchains import user_config
from wakeline.services.workspace.local.user_checkout import read_text

_ALLOWED = ("GO111MODULE", "GONOPROXY", "GOINSECURE", "GOTOOLCHAIN", "GOEXPERIMENT", "GODEBUG", "CGO_ENABLED")
_FLAG = re.compile(
    r"--?(mod|modfile|modcacherw|tags|buildvcs|trimpath|vet|race|short|count|p|parallel|timeout)(=[\w.,/!-]*)?"
)
_LOCAL_MODULE = re.compile(r"""(?m)(?:^\s*(?:use\s+)?|=>\s*)"?(\.{0,2}/[^\s"/][^\s"]*)""")


def effective(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables as Go sees them: the environment overrides what `go env -w` has stored."""
    return _stored(environ) | {name: value for name, value in environ.items() if value}


def collect(settings: BuildSettings) -> None:
    if not any(path.endswith(".go") for path in settings.checkout.tracked):
        return
    stored, values = _allowed(_stored(settings.environ)), effective(settings.environ)
    settings.write(settings.home / ".config/go/env", "".join(f"{name}={value}\n" for name, value in stored.items()))
    for name, value in _allowed(settings.environ).items():
        settings.set(name, value)
    for proxy in re.split("[,|]", values.get("GOPROXY", "")):
        if proxy.startswith("file:"):
            settings.mount(settings.path(proxy, settings.root), "@v")
    mode = values.get("GO111MODULE")
    if mode == "off" or (mode == "auto" and not settings.checkout.named("go.mod")):
        _collect_gopath(settings, values)
    for name in re.findall(r"-modfile=(\S+)\.mod\b", values.get("GOFLAGS", "")):
        for suffix in (".mod", ".sum"):
            _collect_module_file(settings, settings.path(name + suffix, settings.root))
    settings.set("GOWORK", work := values.get("GOWORK", ""))
    found = [Path(work)] if work.startswith("/") else settings.config_files(("go.mod",), "go.work", above=True)
    for file in found if work != "off" else ():
        for each in (file, Path(f"{file}.sum")):
            _collect_module_file(settings, each)


def _stored(environ: Mapping[str, str]) -> dict[str, str]:
    text = read_text(Path(environ.get("GOENV") or user_config(environ) / "go/env"))
    return dict(re.findall(r"(?m)^(C?GO\w+)=(.+)$", text))


def _allowed(values: Mapping[str, str]) -> dict[str, str]:
    kept = {name: values.get(name, "") for name in _ALLOWED}
    kept["GOFLAGS"] = " ".join(filter(_FLAG.fullmatch, values.get("GOFLAGS", "").split()))
    return {name: value for name, value in kept.items() if value}


def _collect_gopath(settings: BuildSettings, values: Mapping[str, str]) -> None:
    """The sandbox's own `~/go` comes first, since Go writes to the first entry."""
    own = str(settings.home / "go")
    entries = [each for each in values.get("GOPATH", own).split(os.pathsep) if each.startswith("/")]
    settings.set("GOPATH", os.pathsep.join(dict.fromkeys([own, *entries])))
    for entry in entries:
        settings.mount(settings.path(entry, settings.root) / "src", "*.go")


def _collect_module_file(settings: BuildSettings, file: Path) -> None:
    if settings.is_readable(file):
        text = re.sub(r"(?m)(^|\s)//.*", "", read_text(file))
        settings.write(file, text)
        for module in _LOCAL_MODULE.findall(text):
            settings.mount(settings.path(module, file.parent), "go.mod", file)
