"""Which languages a folder holds, and the commands that test and lint it offline."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from wakeline.services.kit.paths import is_test

_PYTHON_PROJECT = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile", "requirements.txt")
_PYTHON_MANIFESTS = (*_PYTHON_PROJECT, "requirements-dev.txt", "requirements-test.txt", "manage.py")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_BUILD_FILES = ("CMakeLists.txt", "meson.build", *_MAKEFILES)
_GUIDES = ("AGENTS.md", "AGENT.md", "README.md")

MANIFESTS: tuple[str, ...] = ("package.json", "Cargo.toml", *_BUILD_FILES, *_PYTHON_MANIFESTS, *_GUIDES)

_SUFFIXES = {
    "python": (".py",),
    "node": (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte"),
    "go": (".go",),
    "rust": (".rs",),
    "maven": (".java", ".kt", ".scala"),
}
_OTHER_SUFFIXES = (".c", ".cc", ".cpp", ".rb", ".php", ".cs", ".swift", ".zig")
_VENDORED = {"node_modules", "vendor", "third_party", "testdata", "site-packages"}
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_UNITTEST_ONLY = re.compile(r"(^|/)tests?\.py$")
_WATCH_FLAG = re.compile(r"\s--watch(All)?(=true)?(?=\s|$)|(?<=vitest)\s(watch|dev|-w)\b|(?<=mocha)\s-w\b")
_MINOR_SHARE = 0.2


@dataclass(frozen=True)
class Stack:
    names: tuple[str, ...]
    """The language with the most files comes first."""
    test: str | None
    lint: str | None


@dataclass(frozen=True)
class _Toolchain:
    name: str
    test: str | None
    lint: str | None


def detect(paths: Collection[str], texts: Mapping[str, str]) -> Stack:
    """Every major language's suite runs, so that a pass covers whichever of them a task changes.

    A language's own runner goes before a build system, whose recipes often install things and may not name their
    tests. But a build system goes before a minor language, such as the helper scripts of a C project.
    """
    own = frozenset(path for path in paths if _VENDORED.isdisjoint(path.split("/")))
    clean = {name: text.removeprefix("\ufeff").replace("\r\n", "\n") for name, text in texts.items()}
    size = {name: sum(path.endswith(suffixes) for path in own) for name, suffixes in _SUFFIXES.items()}
    largest = max(*size.values(), sum(path.endswith(_OTHER_SUFFIXES) for path in own))

    found = (_python(own, clean), _node(own, clean), _go(own), _rust(own, clean), _maven(own))
    languages = sorted(filter(None, found), key=lambda language: -size[language.name])
    major = [language for language in languages if size[language.name] >= largest * _MINOR_SHARE]
    builds = _build_systems(own, clean)
    fallbacks = [*builds, *languages]
    return Stack(
        names=tuple(toolchain.name for toolchain in (*languages, *builds)),
        test=_command([each.test for each in major], [each.test for each in fallbacks]),
        lint=_command([each.lint for each in major], [each.lint for each in fallbacks]),
    )


def _command(together: list[str | None], fallbacks: list[str | None]) -> str | None:
    return " && ".join(filter(None, together)) or next(filter(None, fallbacks), None)


def _python(paths: frozenset[str], texts: Mapping[str, str]) -> _Toolchain | None:
    if paths.isdisjoint(_PYTHON_PROJECT) and not any(path.endswith(".py") for path in paths):
        return None
    manifests = "\n".join(texts.get(name, "") for name in _PYTHON_MANIFESTS)
    lint = None
    if paths & {"ruff.toml", ".ruff.toml"} or re.search(r"^\[tool\.ruff[.\]]", manifests, re.MULTILINE):
        # With `fix = true` in its settings, it would repair what it finds and pass.
        lint = "ruff check --no-fix ."
    elif ".flake8" in paths or re.search(r"^\[flake8\]", manifests, re.MULTILINE):
        lint = "flake8"
    return _Toolchain("python", _python_test(paths, texts, manifests), lint)


def _python_test(paths: frozenset[str], texts: Mapping[str, str], manifests: str) -> str | None:
    """`python3` is the one name that Debian, a virtual environment and conda all have."""
    pytest = "python3 -m pytest"
    if "pytest" in manifests or any(PurePosixPath(path).name in _PYTEST_FILES for path in paths):
        return pytest
    if "django" in texts.get("manage.py", "").lower():
        return "python3 manage.py test -v 2 --noinput"
    named = sorted(filter(_PYTHON_TEST.search, paths))
    plain = sorted(filter(_UNITTEST_ONLY.search, paths))
    told = "\n".join([manifests, *(texts.get(name, "") for name in (*_MAKEFILES, *_GUIDES))])
    if (named or plain) and "pytest" not in told and re.search(r"-m unittest|\btest_suite\s*=", told):
        return _unittest(paths, named + plain)
    # pytest also runs unittest's classes, while unittest would pass over pytest's functions and report success.
    if named:
        return pytest
    at_top = [path for path in plain if "/" not in path]
    if not at_top:
        return None
    return " ".join([pytest, *at_top]) if "pytest" in told else _unittest(paths, at_top)


def _unittest(paths: frozenset[str], test_files: list[str]) -> str:
    command = "python3 -m unittest discover -v"
    for folder in ("tests", "test"):
        # Discovery does not enter a folder that is not a package.
        if f"{folder}/__init__.py" not in paths and any(path.startswith(f"{folder}/") for path in test_files):
            command += f" -s {folder}"
            break
    names = [PurePosixPath(path).name for path in test_files]
    return command if all(name.startswith("test") for name in names) else f"{command} -p '*test*.py'"


def _node(paths: frozenset[str], texts: Mapping[str, str]) -> _Toolchain | None:
    if "package.json" not in paths:
        return None
    try:
        package = _table(json.loads(texts.get("package.json", "")))
    except (ValueError, RecursionError):
        package = {}
    scripts = {name: text for name, text in _table(package.get("scripts")).items() if isinstance(text, str)}
    manager = str(package.get("packageManager")).partition("@")[0]
    if manager not in ("npm", *_LOCK_FILES.values()):
        manager = next((manager for lock, manager in _LOCK_FILES.items() if lock in paths), "npm")
    lint = scripts.get("lint", "")
    # A linter that repairs what it finds would pass a tree that still has the faults.
    lints = lint.strip() and not re.search(r"--(fix|write)\b", lint)
    return _Toolchain("node", _node_test(manager, scripts), f"{manager} run lint" if lints else None)


def _node_test(manager: str, scripts: Mapping[str, str]) -> str | None:
    """`CI` turns off the watching that vitest and react-scripts do by default."""
    script = scripts.get("test", "").strip()
    if not script or "no test specified" in script or re.fullmatch(r"(echo [^&|;]*(&& *)?)?(exit \d|true)?", script):
        return None
    if not _WATCH_FLAG.search(script):
        return f"CI=true {manager} run test"
    if once := next((name for name in ("test:ci", "test:run", "test:once") if name in scripts), None):
        return f"CI=true {manager} run {once}"
    return f'export CI=true PATH="$PWD/node_modules/.bin:$PATH" && {_WATCH_FLAG.sub("", script)}'


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _go(paths: frozenset[str]) -> _Toolchain | None:
    return _Toolchain("go", "go test -v ./...", "go vet ./...") if "go.mod" in paths else None


def _rust(paths: frozenset[str], texts: Mapping[str, str]) -> _Toolchain | None:
    if "Cargo.toml" not in paths:
        return None
    manifest = texts.get("Cargo.toml", "")
    options = "--offline --workspace" if re.search(r"^\[workspace[.\]]", manifest, re.MULTILINE) else "--offline"
    clippy = paths & {"clippy.toml", ".clippy.toml"} or "lints.clippy" in manifest
    return _Toolchain("rust", f"cargo test {options} --no-fail-fast", f"cargo clippy {options}" if clippy else None)


def _maven(paths: frozenset[str]) -> _Toolchain | None:
    return _Toolchain("maven", "mvn --offline --batch-mode test", None) if "pom.xml" in paths else None


def _build_systems(paths: frozenset[str], texts: Mapping[str, str]) -> list[_Toolchain]:
    """Where CMake has a folder of tests, a Makefile beside it tends to run only an example."""
    build = "_build" if any(path.split("/")[0] == "build" for path in paths) else "build"
    make, cmake = _make(paths, texts), _cmake(texts.get("CMakeLists.txt", ""), build)
    has_suite = re.search(r"(?im)^\s*add_subdirectory\s*\(\s*\"?tests?\b", texts.get("CMakeLists.txt", ""))
    wraps_cmake = any("cmake" in texts.get(name, "").lower() for name in _MAKEFILES)
    first = [*cmake, *make] if has_suite and not wraps_cmake else [*make, *cmake]
    has_tests = any(map(is_test, paths))
    return [*first, *_meson(texts.get("meson.build", ""), has_tests, build), *_autotools(paths, has_tests, build)]


def _cmake(text: str, build: str) -> list[_Toolchain]:
    enabled = re.search(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))", text)
    test = f"cmake -B {build} && cmake --build {build} -j 4 && ctest --test-dir {build} --output-on-failure"
    return [_Toolchain("cmake", test if enabled else None, None)] if text else []


def _meson(text: str, has_tests: bool, build: str) -> list[_Toolchain]:
    test = f"meson setup {build} && meson test -C {build} --print-errorlogs"
    return [_Toolchain("meson", test if has_tests or re.search(r"\btest\(", text) else None, None)] if text else []


def _autotools(paths: frozenset[str], has_tests: bool, build: str) -> list[_Toolchain]:
    if not paths >= {"configure.ac", "Makefile.am"}:
        return []
    generate = "" if "configure" in paths else "autoreconf -i && "
    test = f"{generate}mkdir -p {build} && (cd {build} && ../configure && make -j 4 && make check VERBOSE=1)"
    return [_Toolchain("autotools", test if has_tests else None, None)]


def _make(paths: frozenset[str], texts: Mapping[str, str]) -> list[_Toolchain]:
    makefile = next((name for name in _MAKEFILES if name in paths), None)
    if makefile is None:
        return []
    rules = re.findall(r"^([\w./ -]+):(?!:*=)", texts.get(makefile, ""), re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    test = next((f"make {target}" for target in ("test", "tests", "check") if target in targets), None)
    return [_Toolchain("make", test, "make lint" if "lint" in targets else None)]
