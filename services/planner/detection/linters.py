"""The linters, formatters and type checkers that we know, each in the form that checks and changes nothing."""

import re
from dataclasses import dataclass

from wakeline.services.planner.detection.steps import Step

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
    """A pattern for its first words."""
    checks: str = ""
    """For one that writes by default: the options that stop it. The first is added where none is given."""
    fixes: str = ""
    """Its own options that write."""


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


def linter(step: Step) -> str | None:
    """Its name, if the step runs one."""
    line = _without_toolchain(step).line
    if step.program in _GO_FORMATTERS:
        return step.program
    if line.startswith("go fmt"):
        return "gofmt"
    return next((name for name, each in _LINTERS.items() if re.match(rf"({each.start})( |$)", line)), None)


def checking_form(step: Step) -> str | None:
    """None where that is not sure."""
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


def changes_files(step: Step) -> bool:
    """As it is written. Such a step passes a tree that still has the faults."""
    known = _LINTERS.get(linter(step) or "")
    writes_by_default = known and known.checks.startswith("--check") and set(known.checks.split()).isdisjoint(step.argv)
    has_option = any(_FIXING.fullmatch(word) or (known and word in known.fixes.split()) for word in step.argv)
    return bool(writes_by_default or has_option or (step.program in _GO_FORMATTERS and "-w" in step.argv))


def only_checks(step: Step) -> bool:
    """A plain `tsc` also builds."""
    builds = linter(step) == "tsc" and "--noEmit" not in step.argv
    return bool(linter(step)) and not builds and not changes_files(step) and not _NO_VERDICT.search(step.line)


def is_judged_by_output(step: Step) -> bool:
    """As in `test -z "$(gofmt -l .)"`, where it is no sign of a lenient check that the exit code is ignored."""
    return step.program in _GO_FORMATTERS and not step.exact and not changes_files(step)


def is_known(name: str) -> bool:
    return name in _LINTERS or name in _GO_FORMATTERS


def _without_toolchain(step: Step) -> Step:
    is_pinned = step.program == "cargo" and step.argv[1:2] and step.argv[1].startswith("+")
    return step.running([step.words[0], *step.words[2:]]) if is_pinned else step
