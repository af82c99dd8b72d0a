"""What a program is for: running tests, nothing much, or something that a check must never do."""

import re

from wakeline.services.planner.detection.linters import linter
from wakeline.services.planner.detection.steps import TOO_INVOLVED, Call, Step
from wakeline.services.planner.detection.variables import secret_among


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
_IDLE = _starts(r"echo|printf|true|:|exit|set|pwd|ls|which|command -v", r"\S+ (--version|-V|version)$")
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
_STAYS_HERE = _starts(
    r"rm|mkdir|cp|mv|touch|cat|cmp|diff|grep|sed|g?cc|[cg]\+\+|clang(\+\+)?|ar|ld",
    r"(curl|wget) .*\b(localhost|127\.0\.0\.1)\S*",
)
_INSTALLS_FIRST = _starts(r"tox|nox|uvx|pipx|hatch|uv(?!.* --no-sync)")
_DELIVERY = re.compile(r"(?i)(^|[:_-])(deploy|publish|release|upload)($|[:_-])")
_BROWSER = _starts(r"playwright|cypress")
_ONLY_TESTS = ("python", "node", "go", "rust")
"""Their arguments name tests, while those of Rake, Maven and Gradle name any task."""


def runner_language(step: Step) -> str | None:
    """Whose tests it runs, if it is a test runner."""
    return next((language for language, pattern in _RUNNERS.items() if pattern.match(step.line)), None)


def drives_a_browser(step: Step) -> bool:
    return bool(_BROWSER.match(step.line))


def working(call: Call) -> list[Step]:
    return [step for step in call.programs if not _IDLE.match(step.line)]


def objection(call: Call) -> str | None:
    """Why it must not be run as a whole, such as "`npm publish` publishes or deploys"."""
    return next(filter(None, map(_own_objection, call.walk())), None)


def _own_objection(call: Call) -> str | None:
    step = call.step
    shown = " ".join([step.program, *step.argv[1:2]])
    if _DELIVERY.search(call.name):
        return f"`{call.name}` publishes or deploys"
    if secret := secret_among([*step.words, *step.env.values()]):
        return f"it needs the secret {secret}"
    if call.inner is not None:
        return f"`{shown}` installs" if _INSTALLS_FIRST.match(step.line) else None
    if _IDLE.match(step.line) or _STAYS_HERE.match(step.line) or runner_language(step) in _ONLY_TESTS or linter(step):
        return None
    return next((f"`{shown}` {what}" for what, pattern in _NEVER.items() if pattern.match(step.line)), None)
