"""Which files tell a CI service what to run. It runs them outside any sandbox of ours, and with its secrets."""

import re

_CI_FILE = re.compile(
    r"^(\.github/(workflows|actions)|\.(ci|circleci|buildkite|woodpecker|gitlab/ci)|\.(gitea|forgejo)/workflows)/"
    r"|(^|/)(Jenkinsfile|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.?appveyor|(azure|bitbucket)-pipelines)\.ya?ml)$"
)


def is_ci_file(path: str) -> bool:
    return bool(_CI_FILE.search(path))
