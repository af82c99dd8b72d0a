"""The programs that the user's commands need from outside the repository, without the credentials beside them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local.user_checkout import children, read_text

MAX_SCRIPT_BYTES = 200_000
_PROGRAM = re.compile(rb"\x7fELF|#!|MZ")
_PLAIN_COMMAND = re.compile(rb"(?!export |machine )[a-z./][\w./-]* (?!=)")
"""A shell also runs a script that has no `#!`. On some disks every file is executable, so that alone says nothing."""
_LOADED = re.compile(r"[^.].*\.(so(\.\d+)*|jar|node|wasm)|m2\.conf|nvcc\.profile")
_LOADED_FOLDERS = ("lib", "lib64", "libexec", "node_modules", "crt", "global", "nodejs")
_SOURCE = re.compile(r"[^.].*\.(py|sh|bash|[cm]?js|rb|pl|pm|php|lua|awk|jq)")
_SHELL_FUNCTION = re.compile(rb"(?m)^(function +[\w:-]+|[\w:-]+ *\(\))\s*[{(]")
_IMPORT = re.compile(r"""\b(?:import|from|require(?:_relative)?|use)[ ('"./]+((?:[\w.-]+(?: as \w+)?, *)*[\w-]+)""")
_ACTIVATION_OR_DOTENV = re.compile(r"(?i)(pre|post)?(de)?activate(\.\w+|_this\.py)?|\.env.*|.*\.env")
_SEPARATOR = re.compile("[._-]")
_SETTINGS_WORD = re.compile(r"(?i)(cred|env|config|setting|var)s?")


def is_program(path: Path) -> bool:
    if sets_variables(path.name) or not (path.is_file() and os.access(path, os.X_OK)):
        return False
    start = _start(path, 200)
    is_plain = path.suffix in ("", ".sh") and not path.name.startswith(".")
    return not start or bool(_PROGRAM.match(start) or (is_plain and _PLAIN_COMMAND.match(start)))


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """Splits a folder into the programs with what they load, and the rest. A link by itself shows nothing."""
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
    """Whether the name is that of a script that a shell sources to get variables, such as `secrets.sh`."""
    *words, suffix = _SEPARATOR.split(name)
    is_shell = name.endswith(f".{suffix}") and suffix.lower() in ("sh", "bash", "zsh", "fish")
    return bool(_ACTIVATION_OR_DOTENV.fullmatch(name)) or (is_shell and any(map(_means_settings, words)))


def _means_settings(word: str) -> bool:
    return is_secret_name(word) or bool(_SETTINGS_WORD.fullmatch(word))


def may_be_imported(path: Path) -> bool:
    """Whether it is a source file or a folder that a script may load, and is not named like settings."""
    if path.name.startswith(".") or sets_variables(path.name) or _means_settings(_SEPARATOR.split(path.stem)[-1]):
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


SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
_DEBIANS_GEMS = Path("/var/lib/gems")
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "localtime", "timezone", "os-release"),
    *("debian_version", "protocols", "services", "mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf", "python3*"),
    *("java*", "perl", "php", "R", "terminfo", "locale.alias", "magic", "maven/m2.conf", "maven/logging"),
    *("pki/tls/certs", "pki/ca-trust/extracted", "ca-certificates/extracted", "ssl/cert.pem"),
)
_IN_HOME = (
    *(".pyenv", ".rbenv", ".nvm/versions", ".rustup", ".cargo/bin", ".volta", ".sdkman/candidates", ".asdf"),
    *(".tool-versions", ".local/lib", ".local/share/uv/python", ".local/share/mise/installs"),
    *(".rvm/rubies", ".rvm/gems", ".rubies"),
)
_BY_VARIABLE = {
    "PYENV_ROOT": "",
    "RUSTUP_HOME": "",
    "GOROOT": "",
    "JAVA_HOME": "",
    "NVM_DIR": "versions",
    "UV_PYTHON_INSTALL_DIR": "",
    "RBENV_ROOT": "",
    "ASDF_DATA_DIR": "",
    "GEM_HOME": "",
}
_PASSED_ON = (
    *_BY_VARIABLE,
    *("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "GEM_PATH"),
    *("UV_PROJECT_ENVIRONMENT", "CGO_ENABLED", "GOTOOLCHAIN", "GOEXPERIMENT", "LD_LIBRARY_PATH"),
    *("LANG", "LANGUAGE", "TZ", "USER", "LOGNAME"),
)
_LOCALE = re.compile(r"LC_(ALL|CTYPE|COLLATE|MESSAGES|MONETARY|NUMERIC|TIME)")
# NO_COLOR and FORCE_COLOR are not among these, since they are as likely to be meant for Wakeline's own output.
_TERMINAL = ("TERM", "COLORTERM", "SHELL")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
# The last two are Maven's, whose `conf` also has a settings.xml.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "boot", "conf/logging")
# Not `conda-meta` or `etc/conda`, which have the channels' addresses and the variables that the user has set.
_IN_CONDA = ("ssl", "sbin", "go", "etc/fonts", "etc/jupyter", "*-conda*-linux-gnu")
_PRIVATE = (".local/share", ".config", ".cargo", ".gem", ".m2", ".gradle", ".bundle", ".ssh")
_NEVER_WHOLE = tuple(map(Path, ("/tmp", "/var/tmp", "/var/run", "/run", "/etc", "/proc", "/dev", "/sys")))


def user_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def configured_folder(environ: Mapping[str, str], variable: str, default: Path | str) -> Path:
    """The folder that a variable names, or else the default. Either may start with `~/`."""
    return Path(re.sub(r"^~(?=/)", lambda _: str(user_home(environ)), environ.get(variable) or str(default)))


def user_config(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or user_home(environ) / ".config")


def data_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_DATA_HOME") or user_home(environ) / ".local/share")


def mise_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("MISE_DATA_DIR") or data_home(environ) / "mise")


def search_path(environ: Mapping[str, str]) -> list[Path]:
    """mise's shims would need its settings, so the tools that they lead to are put on PATH in their place."""
    active = [f"{environ['VIRTUAL_ENV']}/bin"] if environ.get("VIRTUAL_ENV") else []
    entries = [*active, *environ.get("PATH", "").split(os.pathsep), "/usr/local/bin", "/usr/bin", "/bin"]
    folders = dict.fromkeys(Path(os.path.normpath(entry)) for entry in entries if entry.startswith("/"))
    return [folder for folder in folders if folder != mise_home(environ) / "shims"]


def python_folder(environ: Mapping[str, str]) -> Path:
    """The folder on PATH from which `python3` is run."""
    return next((folder for folder in search_path(environ) if os.access(folder / "python3", os.X_OK)), Path("/usr/bin"))


def variables(environ: Mapping[str, str], checkout: Path) -> dict[str, str]:
    """The user's variables that choose a toolchain or a locale."""
    names = [name for name in _CERTIFICATES if environ.get(name, "").startswith(("/etc/ssl/certs/", "/usr/"))]
    names += filter(_LOCALE.fullmatch, environ)
    if conda := environ.get("CONDA_PREFIX"):
        # Activation tells packages such as GDAL where their data is.
        inside = [name for name, value in environ.items() if value.startswith(f"{conda}/") and Path(value).is_dir()]
        names += [name for name in inside if not name.endswith("PWD")]
    passed = {name: environ[name] for name in sorted({*_PASSED_ON, *names}) if name in environ}
    entries = filter(None, environ.get("PYTHONPATH", "").split(os.pathsep))
    own = [entry for entry in entries if not entry.startswith("/") or Path(entry).is_relative_to(checkout)]
    return passed | ({"PYTHONPATH": os.pathsep.join(own)} if own else {})


def of_terminal(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in _TERMINAL if name in environ}


def find_toolchains(
    environ: Mapping[str, str], more: Iterable[Path], whole: Iterable[Path]
) -> tuple[list[Path], set[Path]]:
    """The paths to mount, and the folders among or inside them of which only the programs are wanted.

    `more` are folders of programs besides those on PATH, and `whole` are folders to show in full.
    """
    home = user_home(environ)
    found = [*SYSTEM, *(path for name in _ETC for path in Path("/etc").glob(name)), *(home / name for name in _IN_HOME)]
    found += [Path(environ[name], part) for name, part in _BY_VARIABLE.items() if name in environ]
    found += [*whole, _DEBIANS_GEMS, *map(Path, environ.get("GEM_PATH", "").split(os.pathsep))]
    of_programs, wanted_whole = {home / ".cargo/bin"}, set(found)
    for folder in {*search_path(environ), *more}:
        if not _is_the_systems(folder):
            for each in {folder, *_linked_folders(folder)}:
                found += (parts := _installation(each, home))
                if each in parts and each not in wanted_whole and each.is_dir() and not _is_whole(each):
                    of_programs.add(each)
    kept: list[Path] = []
    for path in sorted(set(found)):
        is_inside = any(is_under(path, each) for each in kept if each not in of_programs)
        if path.is_absolute() and os.access(path, os.R_OK) and not is_inside and not is_too_wide(path, home):
            kept.append(path)
    return kept, {each for each in of_programs if not set(kept).isdisjoint((each, *each.parents))}


def is_too_wide(folder: Path, home: Path) -> bool:
    """Whether the folder is, or holds, a place where credentials are kept."""
    real = Path(os.path.realpath(folder))
    places = (home.resolve(), *(home / name for name in _PRIVATE), *_NEVER_WHOLE)
    return any(is_under(place, real) for place in places)


def is_under(path: Path, folder: Path) -> bool:
    """`path.is_relative_to(folder)` for an absolute folder, in a twentieth of the time."""
    return path.parts[: len(folder.parts)] == folder.parts


def _is_the_systems(folder: Path) -> bool:
    return any(map(folder.is_relative_to, SYSTEM)) and folder not in (Path("/usr/local/bin"), Path("/usr/local/sbin"))


def _is_whole(folder: Path) -> bool:
    """Whether all of this folder of programs is needed. .NET has its program at the top of its installation."""
    return _is_the_systems(folder) or folder.name == "node_modules" or (folder / "host/fxr").is_dir()


def _installation(folder: Path, home: Path) -> list[Path]:
    """A folder of programs, with the parts of its prefix that they load."""
    prefix = folder.parent
    if "node_modules" in folder.parts:
        # A program from npm loads the rest of its package, and the packages beside it.
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if folder.name not in ("bin", "sbin") or prefix == home:
        return [folder]
    if any(os.access(prefix / name, os.R_OK) for name in ("src/runtime", "lib/jrt-fs.jar")):
        # Go builds its standard library from the sources in its root, and a JDK has its settings in its own.
        return [prefix]
    of_conda = _IN_CONDA if os.access(prefix / "conda-meta", os.R_OK) else ()
    return [
        folder,
        *(prefix / name for name in _BESIDE_BIN),
        *(path for each in of_conda for path in prefix.glob(each)),
    ]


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
                elif is_program(program):
                    yield program
        yield from _base_interpreter(folder)


def _base_interpreter(folder: Path) -> Iterator[Path]:
    for home in re.findall(r"(?m)^\s*home *= *(.*/bin) *$", read_text(folder.parent / "pyvenv.cfg")):
        yield from (Path(home), Path(home).resolve())
