"""Recognises programs: test runners, linters, and those that a check must never run, such as deploys."""

import re
from dataclasses import dataclass

from wakeline.services.planner.detection.steps import TOO_INVOLVED, CallTree, ShellStep, secret_among


def _starts(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"({'|'.join(patterns)})( |$)")


_RUNNERS = {
    "python": _starts(
        r"pytest|py\.test|unittest|django(-admin)? test", r"(python )?(\S*/)?(manage\.py test|run_?tests?\.py)"
    ),
    "node": _starts(
        r"jest|vitest(?! bench| typecheck)|_?mocha|ava|tap|tape|uvu|jasmine|borp|qunit|karma|(node|tsx)( \S+)* --test",
        r"(bun|ng|vp|react-scripts|craco|react-app-rewired|playwright) test|cypress run|vue-cli-service test:unit",
        r"node (\./)?tests?(/\S*|\.[cm]?js)?",
    ),
    "go": _starts(r"(rich)?go test|gotestsum"),
    "rust": _starts(r"cargo( \+\S+)? (test|nextest run)"),
    "ruby": _starts(r"rspec|rake|rails test"),
    "maven": _starts(r"mvnw?"),
    "gradle": _starts(r"gradlew?"),
}
_NO_OPS = _starts(r"echo|printf|true|:|exit|set|pwd|ls|which|command -v", r"\S+ (--version|-V|version)$")
_INSTALLERS = (
    r"pip|pipx|uv|uv pip|uv tool|poetry|pdm|pipenv|conda|mamba|npm|pnpm|yarn|bun|bundle|gem|cargo|go|apt|apt-get|apk"
    r"|brew|rustup|playwright|pre-commit|python setup\.py"
)
_NEVER = {
    "installs": _starts(
        rf"({_INSTALLERS})( -\S+( [^-]\S*)?)* (install|i|ci|add|sync|update|upgrade|get|dlx|develop)",
        r"(yarn|bundle)( --\S+)*$|venv|virtualenv|sudo|tox|nox|go run \S+@\S+|go mod download|mvnw? .*\binstall",
    ),
    "publishes or deploys": _starts(
        r"git( -\S+( [^-]\S*)?)* push|twine|semantic-release|release-it|np|goreleaser|gh|gh-pages",
        r"vercel|netlify|wrangler (?!types)\S+|firebase|serverless|sls|flyctl|heroku|aws|gcloud|gsutil|az|kubectl|helm",
        r"ansible-playbook|terraform apply|codecov|coveralls|codeclimate\S*",
        r"(\S+ ){0,3}(\S*[/:_-])?(?<!--)(deploy|publish|upload|push|(?<!-)release)([:._-]\S*)?",
    ),
    "needs the network or a container": _starts(
        r"curl|wget|ssh|scp|rsync|docker|docker-compose|podman|git (clone|fetch|pull|submodule)",
        r"(npm|pnpm|yarn|cargo) (audit|outdated)|pip-audit|govulncheck|safety|snyk",
    ),
    "is too involved to follow": _starts(re.escape(TOO_INVOLVED)),
}
_LOCAL_ONLY = _starts(
    r"rm|mkdir|cp|mv|touch|cat|cmp|diff|grep|sed|g?cc|[cg]\+\+|clang(\+\+)?|ar|ld",
    r"(curl|wget) .*\b(localhost|127\.0\.0\.1)\S*",
)
_INSTALLS_FIRST = _starts(r"tox|nox|uvx|pipx|hatch|uv(?!.* --no-sync)")
_DELIVERY = re.compile(r"(?i)(^|[:_-])(deploy|publish|release|upload)($|[:_-])")
_BROWSER = _starts(r"playwright|cypress")
_ONLY_TESTS = ("python", "node", "go", "rust")
"""These runners' arguments only name tests, while those of Rake, Maven and Gradle can name any task."""
_FIXING = re.compile(r"--(fix|write|apply|unsafe|auto-?correct|in-place|allow-(dirty|staged))[\w-]*(=true)?")
_ONLY_FOR_CI = re.compile(
    r"--(output-format|out-format|reporter|format)[= ](github\S*|gitlab|junit\S*|sarif|checkstyle)"
    r"|--(junit-xml|output-file|color)=\S+|--(install-types|non-interactive|exit-non-zero-on-fix|locked|frozen)"
)
_NO_VERDICT = re.compile(
    r" (--(watch|exit-zero|version|help|init|staged|changed|new-from-rev|target)|-(init|version))\b"
)


@dataclass(frozen=True)
class Linter:
    start: str
    """A regular expression for the first words of its command."""
    checks: str = ""
    """For a tool that writes by default, the options that make it only check. The first is added if none is given."""
    fixes: str = ""
    """The options of this tool that make it write, besides the common ones in `_FIXING`."""


_LINTERS = {
    "ruff format": Linter("ruff format", checks="--check --diff"),
    "ruff check": Linter(r"ruff check", checks="--no-fix --diff"),
    "black": Linter("black", checks="--check"),
    "isort": Linter("isort", checks="--check-only --check -c"),
    "prettier": Linter("prettier", checks="--check -c --list-different -l", fixes="-w"),
    "oxfmt": Linter("oxfmt", checks="--check --list-different"),
    "biome": Linter("biome (check|ci)"),
    "biome lint": Linter("biome lint"),
    "biome format": Linter("biome format"),
    "dprint": Linter("dprint check"),
    "cargo fmt": Linter("cargo fmt", checks="--check"),
    "cargo clippy": Linter("cargo clippy", checks="--offline"),
    "go vet": Linter("go vet"),
    "golangci-lint": Linter("golangci-lint run"),
    "rubocop": Linter("rubocop", fixes="-a -A -x"),
    "clang-format": Linter("clang-format(?=.* --Werror)(?=.* (--dry-run|-n))"),
    "pyright": Linter("(based)?pyright"),
    "ty": Linter("ty check"),
    "pyrefly": Linter("pyrefly check"),
    "codespell": Linter("codespell", fixes="-w"),
    "tsc": Linter("(vue-)?tsc|tsgo"),
    "eslint": Linter("eslint|next lint|ng lint"),
    "astro": Linter("astro check"),
    "flow": Linter("flow check"),
} | {
    name: Linter(name)
    for names in (
        "flake8 pylint mypy pycodestyle pyflakes pydocstyle bandit lint-imports",
        "xo standard semistandard oxlint tslint jshint stylelint svelte-check tsd tstyche knip",
        "markdownlint markdownlint-cli2 staticcheck standardrb shellcheck yamllint",
    )
    for name in names.split()
}
_GO_FORMATTERS = ("gofmt", "gofumpt", "goimports")


def runner_language(step: ShellStep) -> str | None:
    """The language whose tests the step runs, or None if it is no test runner."""
    return next((language for language, pattern in _RUNNERS.items() if pattern.match(step.line)), None)


def drives_a_browser(step: ShellStep) -> bool:
    return bool(_BROWSER.match(step.line))


def working(call: CallTree) -> list[ShellStep]:
    return [step for step in call.programs if not _NO_OPS.match(step.line)]


def objection(call: CallTree) -> str | None:
    """Why the call must not be run as a whole, such as "`npm publish` publishes or deploys". None if it may."""
    return next(filter(None, map(_own_objection, call.walk())), None)


def _own_objection(call: CallTree) -> str | None:
    step = call.step
    shown = " ".join([step.program, *step.argv[1:2]])
    if _DELIVERY.search(call.name):
        return f"`{call.name}` publishes or deploys"
    if secret := secret_among([*step.words, *step.env.values()]):
        return f"it needs the secret {secret}"
    if call.inner is not None:
        return f"`{shown}` installs" if _INSTALLS_FIRST.match(step.line) else None
    if _NO_OPS.match(step.line) or _LOCAL_ONLY.match(step.line) or runner_language(step) in _ONLY_TESTS or linter(step):
        return None
    return next((f"`{shown}` {what}" for what, pattern in _NEVER.items() if pattern.match(step.line)), None)


def linter(step: ShellStep) -> str | None:
    """The name of the linter, formatter or type checker that the step runs, or None."""
    line = _without_toolchain(step).line
    if step.program in _GO_FORMATTERS:
        return step.program
    if line.startswith("go fmt"):
        return "gofmt"
    return next((name for name, each in _LINTERS.items() if re.match(rf"({each.start})( |$)", line)), None)


def checking_form(step: ShellStep) -> str | None:
    """The step's linter command, rewritten to check and not write. None if that cannot be done safely."""
    name, step = linter(step), _without_toolchain(step)
    if name in _GO_FORMATTERS:
        # They exit with 0 whatever they find.
        listed = f"{name} -l{' -s' * ('-s' in step.argv)} ."
        return f'unformatted=$({listed}) && ! echo "$unformatted" | grep -v ^vendor/ | grep .'
    if not name or not step.is_plain or _NO_VERDICT.search(step.line) or (name == "tsc" and "-w" in step.argv):
        return None
    known = _LINTERS[name]
    rest = [word for word in step.words[1:] if not (_FIXING.fullmatch(word) or word in known.fixes.split())]
    words = [step.program, *rest]
    checks = known.checks.split()
    if name == "tsc" and not re.search(r" (-b|--build|--noEmit|--emitDeclarationOnly)\b", step.line):
        checks = ["--noEmit"]
    if checks and set(checks).isdisjoint(words):
        words.insert(len(name.split()), checks[0])
    return re.sub(rf" (?:{_ONLY_FOR_CI.pattern})(?= |$)", "", " ".join(words))


def changes_files(step: ShellStep) -> bool:
    """Whether the step, as written, fixes files. Such a step passes on a tree that still has the faults."""
    known = _LINTERS.get(linter(step) or "")
    writes_by_default = known and known.checks.startswith("--check") and set(known.checks.split()).isdisjoint(step.argv)
    has_option = any(_FIXING.fullmatch(word) or (known and word in known.fixes.split()) for word in step.argv)
    return bool(writes_by_default or has_option or (step.program in _GO_FORMATTERS and "-w" in step.argv))


def only_checks(step: ShellStep) -> bool:
    """Whether the step is a linter that gives a verdict and writes nothing. A plain `tsc` also builds."""
    builds = linter(step) == "tsc" and "--noEmit" not in step.argv
    return bool(linter(step)) and not builds and not changes_files(step) and not _NO_VERDICT.search(step.line)


def is_judged_by_output(step: ShellStep) -> bool:
    """Whether the script tests the tool's output and not its exit code, as in `test -z "$(gofmt -l .)"`."""
    return step.program in _GO_FORMATTERS and not step.exact and not changes_files(step)


def is_linter(name: str) -> bool:
    return name in _LINTERS or name in _GO_FORMATTERS


def _without_toolchain(step: ShellStep) -> ShellStep:
    is_pinned = step.program == "cargo" and step.argv[1:2] and step.argv[1].startswith("+")
    return step.running([step.words[0], *step.words[2:]]) if is_pinned else step
