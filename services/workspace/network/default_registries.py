"""The hosts that the user's package managers fetch from when nothing says otherwise, as each of them tells it."""

import re
import subprocess
import tempfile
from functools import cache

ANSWER_SECONDS = 20
_OF_PIP = "from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)"
_QUESTIONS = (
    ("python3", "-I", "-B", "-c", _OF_PIP),
    ("npm", "config", "get", "registry", "--no-update-notifier", "--cache=."),
    ("go", "env", "GOPROXY", "GOSUMDB"),
    ("ruby", "-e", "puts Gem.default_sources"),
)
_NAME = re.compile(r"(?:^|://|\s)((?:[a-z0-9-]+\.)+[a-z]+)(?=[/,|\s]|$)")


@cache
def default_registries(path: str, home: str) -> list[list[str]]:
    """Blocks. Each is asked in an empty folder, so that no repository has a say."""
    environ = {"PATH": path, "HOME": home, "GOTOOLCHAIN": "local"}
    with tempfile.TemporaryDirectory() as empty:
        return [_NAME.findall(_answer(question, environ, empty)) for question in _QUESTIONS]


def _answer(question: tuple[str, ...], environ: dict[str, str], folder: str) -> str:
    try:
        asked = subprocess.run(
            question, env=environ, cwd=folder, input=b"", capture_output=True, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return asked.stdout.decode(errors="replace")
