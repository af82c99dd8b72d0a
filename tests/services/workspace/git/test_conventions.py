import json

import pytest

from tests.support.repositories import git, make_repository, plant
from wakeline.contracts.commits import Conventions
from wakeline.services.workspace.git import conventions
from wakeline.services.workspace.git.candidates import repository_of
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.conventions import LoggedCommit, in_subjects, usually_signs_off

PLAIN = Conventions(prefix="none", capital=True)
SIGNS_OFF = '#!/bin/sh\ngit interpret-trailers --in-place --trailer "Signed-off-by: me" "$1"\n'


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        ("Start|Initial commit|v1.0.0|2.8.6 (#390)|Add a", {}),
        ("fix: a|feat(ui): b|docs: c|Add d", {"scopes": ("ui",)}),
        ("fix(a): X|feat(b)!: Y|fix(b): Z", {"scopes": ("b", "a"), "needs_scope": True, "capital": True}),
        ("Add a. (#1)|Mend b.|CI: c|feat: d", {"prefix": "none", "capital": True, "full_stop": True}),
        ("add a|mend b|API c", {"prefix": "none"}),
        ("AB-1: Add a|[AB-2] Mend b|gh-3: Drop c", {"prefix": "none", "capital": True}),
        ("net/http: a|os, io: b|docs: c", {"prefix": "area:", "scopes": ("net/http", "os"), "needs_scope": True}),
        ("[ui] a|[ui][x] b|[ui] c", {"prefix": "[area]", "scopes": ("ui",), "needs_scope": True}),
        ("🔧 Add a|:bug: Mend b|♻️ Tidy", {"prefix": "emoji", "capital": True}),
    ],
)
def test_the_style_is_that_of_most_subjects(subjects, expected):
    assert in_subjects(subjects.split("|")) == Conventions(**expected)


RULES = {
    "type-enum": [2, "always", ["feat", "bug"]],
    "scope-enum": [2, "always", ["web-app", "api"]],
    "scope-empty": [2, "never"],
    "subject-case": [2, "always", "sentence-case"],
    "subject-full-stop": [0, "always", "."],
    "header-max-length": [2, "always", 50],
    "signed-off-by": [2, "always", "Signed-off-by:"],
}
YAML = "rules:\n" + "".join(f"  {name}:\n" + "".join(f"    - {v}\n" for v in rule) for name, rule in RULES.items())
SCRIPT = "export default { rules: " + repr(RULES).replace("[2,", "[RuleConfigSeverity.Error, // why: 'x'\n") + " };"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".commitlintrc", json.dumps({"rules": RULES}, separators=(",", ":"))),
        ("package.json", json.dumps({"commitlint": {"rules": RULES}})),
        (
            ".commitlintrc.yml",
            YAML.replace("'", "").replace("- Signed-off-by:", "- 'Signed-off-by:'").replace("\n", "\r\n"),
        ),
        ("commitlint.config.ts", SCRIPT),
    ],
    ids=["JSON", "package.json", "YAML", "TypeScript"],
)
def test_commitlints_rules_go_before_the_history(name, text):
    scopes = {"scopes": ("web-app", "api"), "needs_scope": True, "only_these_scopes": True}
    expected = Conventions(types=("feat", "bug"), capital=True, max_length=50, sign_off=True, **scopes)

    assert conventions.with_commitlint_rules(PLAIN, {name: text}) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".commitlintrc.js": "x = {extends: ['@commitlint/config-conventional']}"}, Conventions()),
        ({".commitlintrc.js": "x = {rules: {'scope-enum': [2, 'always', scopes()]}}"}, PLAIN),
        ({"package.json": '{"devDependencies": {"@commitlint/config-conventional": "1"}}'}, PLAIN),
        ({"package.json": "[", ".commitlintrc": "\0"}, PLAIN),
    ],
)
def test_only_what_a_config_spells_out_counts(files, expected):
    assert conventions.with_commitlint_rules(PLAIN, files) == expected


@pytest.mark.parametrize(
    ("history", "is_a_habit"), [("M x x", True), ("M m m", False), ("X X X", True), ("X x", False)]
)
def test_signing_off_is_a_habit_of_the_user_or_of_nearly_everyone(history, is_a_habit):
    """M is the user, and a capital is a commit that is signed off."""
    commits = [LoggedCommit(each.lower(), "", each.isupper()) for each in history.split()]

    assert usually_signs_off(commits, "M") == is_a_habit


@pytest.mark.parametrize(
    ("files", "hooks_path", "signs_off"),
    [
        ({".git/hooks/commit-msg": SIGNS_OFF}, None, True),
        ({".husky/commit-msg": 'sh "$(pwd)/ci/dco.sh" $1', "ci/dco.sh": "grep -q ^Signed-off-by $1"}, ".husky/_", True),
        ({".git/hooks/commit-msg": SIGNS_OFF}, "hooks", False),
        ({".git/hooks/commit-msg": "# Signed-off-by\ngrep '^Signed-off-by: ' $1 | sort | uniq -c"}, None, False),
        ({".github/dco.yml": "require:\n"}, None, True),
    ],
)
def test_a_sign_off_that_a_hook_or_a_bot_wants(tmp_path, files, hooks_path, signs_off):
    repo = make_repository(tmp_path, {"a": "a"} | {name: text for name, text in files.items() if name[:5] != ".git/"})
    plant(repo, files)
    if hooks_path:
        git(repo, "config", "core.hooksPath", hooks_path)

    assert inspect_repository(repo, None).conventions.sign_off == signs_off


def test_only_peoples_commits_of_the_base_count(tmp_path):
    repo = make_repository(tmp_path, {"a": "a"})
    for options in 3 * [
        ("-sm", "Add"),
        ("-m", "fix: a", "--author", "a[bot] <b@c>"),
        ("-m", "fix: a\n\nWakeline-Session: s"),
    ]:
        git(repo, "commit", "--allow-empty", *options)
    make_repository(repo, {".commitlintrc": "extends: ['@commitlint/config-conventional']"})

    assert inspect_repository(repo, "HEAD~").conventions == Conventions(prefix="none", capital=True, sign_off=True)
    assert inspect_repository(repo, None).conventions.prefix == "kind"


@pytest.mark.parametrize(("subject", "kind"), [("Tidy up", "refactor"), ("fix: a", "fix"), ("docs: a", "refactor")])
def test_check_reads_the_kind_that_a_subject_does_not_give(tmp_path, subject, kind):
    repo = make_repository(make_repository(tmp_path, {"a": "a"}), {"a": "b"})
    git(repo, "commit", "--amend", "-m", f"{subject}\n\nWakeline-Kind: refactor")

    assert repository_of(repo, "HEAD~", "HEAD").candidate.kind == kind
