"""unittest, Django's runner or the project's own script, for a package that does not use pytest."""

import posixpath
import re
from collections.abc import Sequence

from wakeline.services.planner.detection.files import Files
from wakeline.services.planner.detection.project import BY_NAMES, Project, plainest
from wakeline.services.planner.detection.steps import Choice, Step

_UNITTEST = "python3 -m unittest"
_DJANGO_ARGUMENTS = "test -v 2 --noinput"


def choose(project: Project, folder: str, tests: Sequence[str], told: str) -> Choice | None:
    """`told` is the text of the package's manifests and guides."""
    files = project.files
    tests = [path.removeprefix(f"{folder}/") for path in tests]
    discovery = _discovery(files, folder, tests)
    runs = [step for step in project.runs("python", folder) if step.is_plain]
    written = [(_as_written(step, discovery), step) for step in runs]
    if "django" in files.text(folder, "manage.py").lower():
        usual = Choice(folder, f"python3 manage.py {_DJANGO_ARGUMENTS}", posixpath.join(folder, "manage.py"))
        return plainest(folder, written, usual)
    # pytest also runs unittest's classes, while unittest would pass over pytest's functions and report success.
    is_said = re.search(r"-m unittest|\btest_suite\s*=", told) or set(tests) <= {"test.py", "tests.py"}
    if written or (tests and is_said and "pytest" not in told):
        return plainest(folder, written, Choice(folder, discovery, BY_NAMES))
    return None


def _as_written(step: Step, discovery: str) -> str:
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


def _discovery(files: Files, folder: str, tests: Sequence[str]) -> str:
    command = f"{_UNITTEST} discover -v"
    for place in ("tests", "test"):
        # Discovery does not enter a folder that is not a package.
        if not files.first(folder, f"{place}/__init__.py") and any(path.startswith(f"{place}/") for path in tests):
            command += f" -s {place}"
            break
    are_found = all(posixpath.basename(path).startswith("test") for path in tests)
    return command if are_found else f"{command} -p '*test*.py'"
