"""Ruby: RSpec, or Minitest through Rake, Rails or Ruby itself."""

import posixpath
import re
from collections.abc import Iterator

from wakeline.services.kit.paths import holds_test_cases, parent
from wakeline.services.planner.detection.files import RAKEFILES
from wakeline.services.planner.detection.project import BY_NAMES, Project, RepoPackage, mentioned_in
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep

_TEST_TASK = re.compile(r"""(?:Rake::TestTask\.new|Minitest::TestTask\.create)(?:[ (]+[:"'](\w+))?""")
_NEVER = re.compile(r"(?i)deploy|publish|release|install|push|upload")
_MINITEST_FILES = {
    r"test/(.*/)?[^/]*_test\.rb": "test/**/*_test.rb",
    r"test/(.*/)?test_(?!helper)[^/]*\.rb": "test/**/test_*.rb",
    r"spec/.*_spec\.rb": "spec/**/*_spec.rb",
}


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    gemspecs = {parent(path): path for path in files.paths if path.endswith(".gemspec")}
    loose = [project.scope] if any(holds_test_cases(path, "Ruby") for path in files.under(project.scope)) else []
    for folder in project.eligible([*files.folders_with("Gemfile", ".rspec", *RAKEFILES), *gemspecs, *loose]):
        gemspec = gemspecs.get(folder, "")
        text = f"{files.text(folder, 'Gemfile')}\n{files.text('', gemspec)}"
        start = "bundle exec " if _uses_bundler(project, folder) else ""
        env = project.ci_variables("ruby", folder)
        tests = [
            CommandChoice(folder, start + command, source, env) for command, source in _suites(project, folder, text)
        ]
        settings = {"rubocop": files.first(folder, ".rubocop.yml"), "standardrb": files.first(folder, ".standard.yml")}
        checks = [ShellStep(path, folder, (tool,)) for tool, path in settings.items() if path]
        if tests or checks or gemspec:
            name = posixpath.basename(gemspec).removesuffix(".gemspec")
            yield RepoPackage("ruby", folder, tests, checks, name, mentioned_in(text))


def _uses_bundler(project: Project, folder: str) -> bool:
    """A Gemfile implies Bundler, unless it has no lock file and CI runs the tests without Bundler."""
    if not project.files.nearest(folder, "Gemfile"):
        return False
    runs = project.ci_runs("ruby", folder)
    steps = (each.step for run, _ in runs for call in (*project.ci_before(run), run) for each in call.walk())
    is_locked = bool(project.files.nearest(folder, "Gemfile.lock"))
    has_binstub = any("/" in step.words[0] for _, step in runs)
    return is_locked or has_binstub or not runs or any(step.program == "bundle" for step in steps)


def _suites(project: Project, folder: str, gems: str) -> Iterator[tuple[str, str]]:
    files = project.files
    tests = [
        path.removeprefix(f"{folder}/")
        for place in ("test", "spec")
        for path in files.under(posixpath.join(folder, place))
    ]
    patterns = [glob for pattern, glob in _MINITEST_FILES.items() if any(re.fullmatch(pattern, path) for path in tests)]
    rakefile, tasks = files.first(folder, *RAKEFILES), files.text(folder, *RAKEFILES)
    settings = files.first(folder, ".rspec")
    is_minitest = "minitest" in f"{gems}{tasks}".lower() or _TEST_TASK.search(tasks)
    is_rspec = "spec/**/*_spec.rb" in patterns and (settings or "rspec" in f"{gems}{tasks}".lower() or not is_minitest)
    if is_rspec:
        yield "rspec", settings or BY_NAMES
        if patterns == ["spec/**/*_spec.rb"]:
            return
        patterns.pop()
    if patterns and files.first(folder, "config/application.rb"):
        yield "rails test", posixpath.join(folder, "config/application.rb")
    elif rakefile and (task := _task(project, rakefile)):
        yield "rake" if task == "default" else f"rake {task}", rakefile
    elif patterns:
        globs = ", ".join(f'"{glob}"' for glob in patterns)
        yield (
            f"ruby -Ilib -Itest -Ispec -e 'Dir[{globs}].sort.each {{ |file| require \"./#{{file}}\" }}'",
            BY_NAMES,
        )


def _task(project: Project, rakefile: str) -> str | None:
    text = re.sub(r"(?m)^\s*#.*", "", project.files.text("", rakefile))
    made = [name or "test" for name in _TEST_TASK.findall(text)]
    if re.search(r"RSpec::Core::RakeTask", text) and not made:
        made = re.findall(r"RSpec::Core::RakeTask\.new[ (]+:(\w+)", text) or ["spec"]
    named = [name for name in ("test", "spec") if name in made or _definitions(text, name)]
    if not named + made and re.search(r"test|\br?spec", "".join(_definitions(text, "default"))):
        named = ["default"]
    task = next(iter([*named, *made]), "test" if "Hoe.spec" in text else None)
    if task and _reaches_a_delivery(text, task):
        project.pass_over(ShellStep(rakefile, words=("rake", task)), "it installs, publishes or deploys")
        return None
    return task


def _definitions(text: str, name: str) -> list[str]:
    """Each `task` line for the name, with the block that it opens."""
    start = rf"""(?m)^([ \t]*)task[ (]+[:"']?{re.escape(name)}\b(?!:\w)"""
    return [found[0] for found in re.finditer(rf"{start}(.*\bdo\b.*\n(?:.*\n)*?\1end|.*)", text)]


def _reaches_a_delivery(text: str, task: str) -> bool:
    names = [task]
    for name in names:
        for definition in _definitions(text, name):
            if _NEVER.search(definition):
                return True
            needs = re.findall(r"\w+", definition.partition("\n")[0]) + re.findall(r"Task\[\W(\w+)", definition)
            names += [need for need in dict.fromkeys(needs) if need not in names]
    return False
