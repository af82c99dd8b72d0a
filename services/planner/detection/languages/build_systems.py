"""Make, just, CMake, Meson, Autotools or a step of CI, for a project whose language has no runner of its own."""

import posixpath
import re
from collections.abc import Iterator

from wakeline.services.kit.paths import is_test
from wakeline.services.planner.detection import programs
from wakeline.services.planner.detection.files import JUSTFILES, MAKEFILES
from wakeline.services.planner.detection.programs import linter
from wakeline.services.planner.detection.project import Project, RepoPackage, follow, shared_variables
from wakeline.services.planner.detection.sources import just, make
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep, is_unknown, portable

_RUNS_TESTS = re.compile(
    r"((ba)?sh |\./)?[\w./-]*\b(run[_-]?)?tests?(/run)?\.sh|(\./)?scripts?/test"
    r"|(make|just) (unit|test[_-]unit|unit[_-]?tests?)"
    r"|(\S*/)?(bats|phpunit|prove|(deno|mix|swift|dart|flutter|sbt|lein|zig build) test)( .*)?"
)


def packages(project: Project) -> list[RepoPackage]:
    """The candidates, likeliest first. Beside a CMake test folder, a Makefile tends to run only an example."""
    files, folder = project.files, project.scope
    build = "_build" if files.under(posixpath.join(folder, "build")) else "build"
    recipes, generated = list(_recipes(project)), list(_generated(project, build))
    has_suite = re.search(r"(?im)^\s*add_subdirectory\s*\(\s*\"?tests?\b", files.text(folder, "CMakeLists.txt"))
    wraps_cmake = "cmake" in files.text(folder, *MAKEFILES).lower()
    systems = [*generated, *recipes] if has_suite and not wraps_cmake else [*recipes, *generated]
    return [*systems, *_of_ci(project)]


def _of_ci(project: Project) -> Iterator[RepoPackage]:
    """The CI steps that look like test runs, as a fallback for languages with no module here."""
    for call in project.ci:
        step = call.step
        is_plain = step.is_plain and not (step.conditional or is_unknown(step.words[0])) and project.has(step.folder)
        if is_plain and _RUNS_TESTS.fullmatch(" ".join(step.argv)) and not programs.objection(call):
            suite = CommandChoice(step.folder, " ".join(step.words), step.source, portable(step.env))
            yield RepoPackage("", project.scope, [suite])


def _generated(project: Project, build: str) -> Iterator[RepoPackage]:
    files, folder = project.files, project.scope

    def package(name: str, source: str, command: str, has_suite: object) -> RepoPackage:
        suite = CommandChoice(folder, command, posixpath.join(folder, source))
        return RepoPackage(name, folder, [suite] if has_suite else [])

    def has_tests() -> bool:
        return any(is_test(path.removeprefix(f"{folder}/")) for path in files.under(folder))

    if text := files.text(folder, "CMakeLists.txt"):
        test = f"cmake -B {build} && cmake --build {build} -j 4 && ctest --test-dir {build} --output-on-failure"
        enabled = re.search(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))", text)
        yield package("cmake", "CMakeLists.txt", test, enabled)
    if text := files.text(folder, "meson.build"):
        test = f"meson setup {build} && meson test -C {build} --print-errorlogs"
        yield package("meson", "meson.build", test, re.search(r"\btest\(", text) or has_tests())
    if files.first(folder, "configure.ac") and files.first(folder, "Makefile.am"):
        generate = "" if files.first(folder, "configure") else "autoreconf -i && "
        test = f"{generate}mkdir -p {build} && (cd {build} && ../configure && make -j 4 && make check VERBOSE=1)"
        yield package("autotools", "Makefile.am", test, has_tests())


def _recipes(project: Project) -> Iterator[RepoPackage]:
    files, folder = project.files, project.scope
    for program, names, known in (("make", MAKEFILES, make.targets), ("just", JUSTFILES, just.recipes)):
        if source := files.first(folder, *names):
            targets = (name for name in ("test", "tests", "check") if name in known(files, folder))
            suites = (_suite(project, ShellStep(source, folder, (program, name))) for name in targets)
            yield RepoPackage(program, folder, next(filter(None, suites), []))


def _suite(project: Project, step: ShellStep) -> list[CommandChoice]:
    call = follow(project.files, step)
    if why := programs.objection(call):
        project.pass_over(step, why)
        return []
    if call.programs and all(map(linter, call.programs)):
        return []
    env = shared_variables(top.step.env for top in project.ci if top.step.line == step.line)
    return [CommandChoice(step.folder, step.line, step.source, env)]
