"""Python: which folders are packages, and whether each uses pytest, unittest or Django's runner."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from wakeline.services.kit.paths import holds_test_cases, parent, upwards
from wakeline.services.planner.detection.files import GUIDES, MAKEFILES, RepoFiles, is_within
from wakeline.services.planner.detection.languages import pytest_suite
from wakeline.services.planner.detection.project import BY_NAMES, NO_TESTS, Project, RepoPackage, simplest_run
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile", "manage.py", "pytest.ini")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py", "test/conftest.py")
_SAMPLE = re.compile(r"(^|/)(\.[^/]+|[\w-]*(example|sample|template|fixture)s?)/")
_UNITTEST = "python3 -m unittest"
_DJANGO_ARGUMENTS = "test -v 2 --noinput"


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    tests = _test_files(project, _folders(project))
    covered: set[str] = set()
    for folder, own in tests.items():
        manifests = files.text(folder, *_PROJECT_FILES, *_REQUIREMENTS)
        inner = {
            other: paths for other, paths in tests.items() if paths and other != folder and is_within(other, folder)
        }
        choice, reached = (None, []) if folder in covered else _suite(project, folder, manifests, own, inner)
        covered.update(reached)
        has_tests = own or reached or (choice and pytest_suite.finds_others(files, choice))
        name = re.search(r"""(?m)^\s*name\s*=\s*["']?([\w.-]+)""", manifests)
        yield RepoPackage(
            "python",
            folder,
            tests=[choice] if choice else [],
            usual_checks=list(_usual_checks(files, folder)),
            name=_normal(name[1]) if name else "",
            mentions=_dependencies(manifests),
            drawback="" if has_tests else NO_TESTS,
        )


def is_declared(files: RepoFiles, folder: str) -> bool:
    return bool(files.first(folder, *_PROJECT_FILES, *_REQUIREMENTS))


def _folders(project: Project) -> list[str]:
    """The packages' folders. One with only requirements or tests counts if no other package contains it."""
    files, scope = project.files, project.scope
    modules = files.folders_with("__init__.py") - files.folders_with("pyproject.toml", "manage.py") - {scope}
    found = set(project.folders_with(*_PROJECT_FILES)) - modules
    loose = project.folders_with(*_REQUIREMENTS)
    if not files.first(scope, "package.json") and project.folders_with("package.json"):
        tests = [path.removeprefix(f"{scope}/") for path in files.under(scope) if holds_test_cases(path, "Python")]
        loose += project.eligible(posixpath.join(scope, path.partition("/")[0]) for path in tests if "/" in path)
    for folder in loose:
        is_around_others = folder != scope and any(is_within(other, folder) for other in found)
        if found.isdisjoint(upwards(folder)) and not is_around_others:
            found.add(folder)
    places = {parent(path) for path in files.under(scope) if path.endswith(".py")}
    has_strays = any(found.isdisjoint(upwards(place)) for place in places)
    return sorted(found | {scope} if has_strays or project.ci_runs("python", scope) else found)


def _test_files(project: Project, folders: list[str]) -> dict[str, list[str]]:
    """The test files, by the folder of the innermost package that contains them."""
    tests: dict[str, list[str]] = {folder: [] for folder in folders}
    for path in (each for each in project.files.under(project.scope) if holds_test_cases(each, "Python")):
        owner = next((place for place in upwards(parent(path)) if place in tests), None)
        is_sample = owner == project.scope and len(folders) > 1 and _SAMPLE.search(path.removeprefix(f"{owner}/"))
        if owner is not None and not is_sample:
            tests[owner].append(path)
    return tests


def _suite(
    project: Project, folder: str, manifests: str, own: list[str], inner: dict[str, list[str]]
) -> tuple[CommandChoice | None, list[str]]:
    """The package's test command, and the inner packages whose tests it covers."""
    files = project.files
    is_run = any(step.program in pytest_suite.PROGRAMS for step in project.runs("python", folder))
    uses_pytest = bool(is_run or "pytest" in manifests or files.first(folder, *_PYTEST_FILES))
    text = manifests + files.text(folder, *MAKEFILES, *GUIDES)
    if not uses_pytest and (other := _unittest_suite(project, folder, own, text)):
        return other, []
    return pytest_suite.choose(project, folder, own, inner, is_wanted=uses_pytest)


def _usual_checks(files: RepoFiles, folder: str) -> Iterator[ShellStep]:
    manifest, tools = posixpath.join(folder, "pyproject.toml"), files.data(folder, "pyproject.toml", "tool")
    if ruff := files.first(folder, "ruff.toml", ".ruff.toml") or ("ruff" in tools and manifest):
        yield ShellStep(ruff, folder, ("ruff", "check", "."))
        is_hooked = "ruff-format" in files.text("", ".pre-commit-config.yaml")
        if is_hooked or files.data(folder, "pyproject.toml", "tool", "ruff", "format"):
            yield ShellStep(ruff, folder, ("ruff", "format", "."))
    sections = (name for name in ("setup.cfg", "tox.ini") if "flake8" in files.data(folder, name))
    if not ruff and (flake8 := files.first(folder, ".flake8", *sections)):
        yield ShellStep(flake8, folder, ("flake8",))
    if "files" in files.data(folder, "pyproject.toml", "tool", "mypy"):
        yield ShellStep(manifest, folder, ("mypy",))


def _dependencies(manifests: str) -> frozenset[str]:
    """Whatever could be a requirement's name. In any manifest, one starts a line, a string or a value."""
    names = re.findall(r"""(?m)(?:^|["'=])[ \t]*([\w.-]+)(?=[ \t]*(?:[][<>=!~;@(,#"']|$))""", manifests)
    return frozenset([*map(_normal, names), *re.findall(r"\.\./[\w./-]+", manifests)])


def _normal(name: str) -> str:
    return re.sub(r"[_.]", "-", name.lower())


def _unittest_suite(project: Project, folder: str, tests: Sequence[str], text: str) -> CommandChoice | None:
    """The command for Django's runner or unittest, or None. `text` is that of the package's manifests and guides."""
    files = project.files
    tests = [path.removeprefix(f"{folder}/") for path in tests]
    discovery = _discovery(files, folder, tests)
    runs = [step for step in project.runs("python", folder) if step.is_plain]
    written = [(_as_written(step, discovery), step) for step in runs]
    if "django" in files.text(folder, "manage.py").lower():
        usual = CommandChoice(folder, f"python3 manage.py {_DJANGO_ARGUMENTS}", posixpath.join(folder, "manage.py"))
        return simplest_run(folder, written, usual)
    # pytest also runs unittest's classes, while unittest would pass over pytest's functions and report success.
    is_said = re.search(r"-m unittest|\btest_suite\s*=", text) or set(tests) <= {"test.py", "tests.py"}
    if written or (tests and is_said and "pytest" not in text):
        return simplest_run(folder, written, CommandChoice(folder, discovery, BY_NAMES))
    return None


def _as_written(step: ShellStep, discovery: str) -> str:
    if step.program == "unittest":
        rest = [word for word in step.words[1:] if word not in ("-v", "--verbose", "-f", "--failfast", "-q")]
        if rest in ([], ["discover"]):
            return discovery
        return " ".join([_UNITTEST, *(["discover", "-v"] if rest[0] == "discover" else ["-v", rest[0]]), *rest[1:]])
    if script := next((word for word in step.words[:2] if word.endswith("manage.py")), None):
        rest = re.findall(r"(?<= )--(?:settings|exclude-tag)[= ]\S+", " ".join(step.words))
        return " ".join(["python3", script.removeprefix("./"), _DJANGO_ARGUMENTS, *rest])
    if step.program.startswith("django"):
        return " ".join(["python3 -m django", _DJANGO_ARGUMENTS, *step.words[2:]])
    return " ".join(["python3", *step.words[step.program == "python" :]])


def _discovery(files: RepoFiles, folder: str, tests: Sequence[str]) -> str:
    command = f"{_UNITTEST} discover -v"
    for place in ("tests", "test"):
        # Discovery does not enter a folder that is not a package.
        if not files.first(folder, f"{place}/__init__.py") and any(path.startswith(f"{place}/") for path in tests):
            command += f" -s {place}"
            break
    are_found = all(posixpath.basename(path).startswith("test") for path in tests)
    return command if are_found else f"{command} -p '*test*.py'"
