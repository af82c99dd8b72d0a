"""The programs that the user's commands need from outside the repository, without the credentials beside them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "localtime", "timezone", "os-release"),
    *("debian_version", "protocols", "services", "mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf", "python3*"),
    *("java*", "perl", "php", "R", "terminfo", "locale.alias", "magic", "maven/m2.conf", "maven/logging"),
    *("pki/tls/certs", "pki/ca-trust/extracted", "ca-certificates/extracted", "ssl/cert.pem"),
)
_IN_HOME = (
    *(".pyenv", ".rbenv", ".nvm/versions", ".rustup", ".cargo/bin", ".volta", ".sdkman/candidates", ".asdf"),
    *(".tool-versions", ".local/lib", ".local/share/uv/python", ".local/share/mise/installs"),
)
_BY_VARIABLE = {
    "PYENV_ROOT": "",
    "RUSTUP_HOME": "",
    "GOROOT": "",
    "JAVA_HOME": "",
    "NVM_DIR": "versions",
    "UV_PYTHON_INSTALL_DIR": "",
}
_PASSED_ON = (*_BY_VARIABLE, "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_PREFIX", "LANG", "LC_ALL", "TZ", "USER")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_NEVER_WHOLE = tuple(map(Path, ("/tmp", "/var/tmp", "/var/run", "/run", "/etc", "/proc", "/dev", "/sys")))


def user_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def search_path(environ: Mapping[str, str]) -> list[Path]:
    active = [f"{environ['VIRTUAL_ENV']}/bin"] if environ.get("VIRTUAL_ENV") else []
    entries = [*active, *environ.get("PATH", "").split(os.pathsep), "/usr/local/bin", "/usr/bin", "/bin"]
    return list(dict.fromkeys(Path(os.path.normpath(entry)) for entry in entries if entry.startswith("/")))


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    visible = [name for name in _CERTIFICATES if environ.get(name, "").startswith(("/etc/ssl/certs/", "/usr/"))]
    return {name: environ[name] for name in (*_PASSED_ON, *visible) if name in environ}


def find_toolchains(environ: Mapping[str, str], programs: Iterable[Path]) -> list[Path]:
    """What to show read-only, none inside another. `programs` are folders of programs, besides those on PATH."""
    home = user_home(environ)
    found = [*SYSTEM, *(path for name in _ETC for path in Path("/etc").glob(name)), *(home / name for name in _IN_HOME)]
    found += [Path(environ[name], part) for name, part in _BY_VARIABLE.items() if name in environ]
    for folder in {*search_path(environ), *programs}:
        if not any(map(folder.is_relative_to, SYSTEM)) or folder == Path("/usr/local/bin"):
            for each in {folder, *_linked_folders(folder)}:
                found += _installation(each, home)
    private = (home, home.resolve(), home / ".local", home / ".local/share", home / ".config", home / ".cargo")
    kept: list[Path] = []
    for path in sorted(set(found)):
        if path.is_absolute() and os.access(path, os.R_OK) and not any(map(path.is_relative_to, kept)):
            real = path.resolve()
            if not any(place.is_relative_to(real) for place in (*private, *_NEVER_WHOLE)):
                kept.append(path)
    return kept


def _installation(folder: Path, home: Path) -> list[Path]:
    """A folder of programs, with the parts of its prefix that they load."""
    prefix = folder.parent
    if "node_modules" in folder.parts:
        # A program from npm loads the rest of its package, and the packages beside it.
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if folder.name not in ("bin", "sbin") or prefix == home:
        return [folder]
    if os.access(prefix / "src/runtime", os.R_OK):
        # Go builds its standard library from the sources in its root.
        return [prefix]
    return [folder, *(prefix / name for name in _BESIDE_BIN)]


def _linked_folders(folder: Path) -> Iterator[Path]:
    """Where the links in a folder of programs lead, hop by hop: pipx's and uv's tools, and a virtualenv's Python."""
    with suppress(OSError):
        for program in folder.iterdir():
            seen = set()
            while program.is_symlink() and program not in seen:
                seen.add(program)
                program = Path(os.path.normpath(program.parent / program.readlink()))
                if program.parent.name in ("bin", "sbin"):
                    yield from (program.parent, *_base_interpreter(program.parent))
                elif program.is_file() and os.access(program, os.X_OK):
                    yield program
        yield from _base_interpreter(folder)


def _base_interpreter(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for line in (folder.parent / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = map(str.strip, line.partition("="))
            if key == "home" and value.endswith("/bin"):
                yield from (Path(value), Path(value).resolve())
