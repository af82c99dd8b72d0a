"""The steps with which CI builds or generates something before it runs a suite."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from wakeline.services.planner.detection import programs
from wakeline.services.planner.detection.files import is_within, node_tests
from wakeline.services.planner.detection.project import Project, RepoPackage
from wakeline.services.planner.detection.sources import package_scripts
from wakeline.services.planner.detection.steps import CallTree, CommandChoice, ShellStep, is_unknown, portable

_NAME = re.compile(
    r"(?!.*(doc|site|story|image|example|bench|wheel|sdist|watch|dev|size|check|changelog))"
    r"(build|compile|generate|gen|codegen|protos?|all)([:_-].+)?"
)
_PROGRAM = re.compile(
    r"(python (\./)?setup\.py (.* )?build_ext .*(-i|--inplace)|go generate|prisma generate|rake compile|pybabel compile"
    r"|(python )?(\./)?manage\.py compilemessages|(tsc|tsgo)(?!.* --noEmit))( |$)"
)
_GENERATES = re.compile(r"gen(erate)?\b|gyp|napi|wasm|pegg?y|pegjs|nearley|lezer|proto")
_OUTPUT = re.compile(r"""(?:["'/](?=\w+["'/])| (?=\w+/)|(?<=test) )(dist|build|lib|out|esm|cjs|bin|generated)\b""")
_SHIPS = re.compile(r"(?i)(?<![a-z])(deploy|publish|push|upload)(?![a-z/])")
_RUNNER_DOES_IT = re.compile(r"(go|cargo) build\b")


def needed_by(project: Project, package: RepoPackage) -> list[CommandChoice]:
    """The builds that precede the suite in the CI job that has the fewest, except those that the suite runs itself."""
    commands = {(each.folder, each.command) for each in package.tests}
    tops = [top for top, _ in project.ci_runs(package.language, package.folder)]
    tops += [top for top in project.ci if (top.step.folder, top.step.line) in commands]
    by_job = ([build for call in project.ci_before(top) for build in _builds(project, call)] for top in tops)
    if not package.tests or not (found := min(by_job, key=len, default=[])):
        return []
    own = [step for each in package.tests for step in project.call_of(each).programs]
    if package.language == "node" and not _may_load_a_build(project, package, own):
        found = [each for each in found if not _only_packs(each, package.folder)]
    lines = {(step.folder, step.line) for step in own}
    return [
        _choice(each) for each in found if any((its.folder, its.line) not in lines for its in programs.working(each))
    ]


def _only_packs(call: CallTree, folder: str) -> bool:
    """Whether the build only makes the package's distribution, and generates nothing that its sources load."""
    steps = (each.step for each in call.walk())
    return all(step.folder == folder and not _GENERATES.search(step.line) for step in steps)


def _may_load_a_build(project: Project, package: RepoPackage, suite: Sequence[ShellStep]) -> bool:
    """Whether the tests may import build output. Most Node suites import sources, and so need no build."""
    files, folder = project.files, package.folder
    if package_scripts.members(files, folder):
        return True
    texts = [files.text("", path) for path in node_tests(files.paths, project.scope) if is_within(path, folder)]
    text = " ".join([*texts, *(f"{step.line} " for step in suite)])
    if any(not files.under(posixpath.join(folder, name)) for name in set(_OUTPUT.findall(text))):
        return True
    own_name = re.escape(package.name or ".")
    return not any(texts) or bool(
        re.search(rf"""(from|import|require)[ (]*["']({own_name}["'/]|\.\.[./]*["'])""", text)
    )


def _builds(project: Project, call: CallTree) -> Iterator[CallTree]:
    step, working = call.step, programs.working(call)
    if step.conditional or not working or all(_RUNNER_DOES_IT.match(each.line) for each in working):
        return
    is_plain = step.is_plain and not is_unknown(step.words[0]) and project.has(step.folder)
    if not _is_a_build(call):
        # A wrapper such as `uv run` is left off, as it is for a runner.
        yield from (build for each in call.inner or () if not call.name for build in _builds(project, each))
    elif why := programs.objection(call) or _may_ship(call):
        project.pass_over(step, why)
    elif is_plain and not any(
        programs.runner_language(each) == "node" or programs.changes_files(each) for each in working
    ):
        yield call


def _may_ship(call: CallTree) -> str | None:
    """A reason not to run a build with a word such as `build-and-push`, `--publish` or `DEPLOY=1`, or None."""
    steps = (each.step for each in call.walk())
    is_named = any(_SHIPS.search(word) for step in steps for word in (*step.argv, *step.env))
    return "it may publish or deploy" if is_named else None


def _is_a_build(call: CallTree) -> bool:
    if call.name or call.inner is None:
        return bool(_NAME.fullmatch(call.name) or _PROGRAM.match(call.step.line))
    # As with `pnpm -r build` and `bundle exec rake compile`.
    is_needed = call.step.program in ("npm", "pnpm", "yarn", "bun", "turbo", "nx", "lerna", "bundle")
    return is_needed and all(map(_is_a_build, call.inner))


def _choice(call: CallTree) -> CommandChoice:
    step = call.step
    words = ["python3", *step.words[1:]] if step.program == "python" else step.words
    source = f"{step.source}, which builds before it tests"
    return CommandChoice(step.folder, " ".join(words), source, portable(step.env))
