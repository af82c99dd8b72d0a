"""The sample repository and the home folder that a demo runs in, apart from the user's own."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SAMPLE = Path(__file__).with_name("sample")
"""Its files end in `.txt`, so that no tool takes them for Wakeline's own code and tests."""

_CONFIG = """\
# These models are the demo's script. They answer only while `wakeline demo` runs.
[models]
default = "openai/scripted-a"
coders = ["openai/scripted-a", "openai/scripted-b"]

[memory]
embedder = "none" # The default would download a model.

[prices]
"openai/scripted-a" = { input = 0, output = 0 }
"openai/scripted-b" = { input = 0, output = 0 }

[context_windows]
"openai/scripted-a" = 200_000
"openai/scripted-b" = 200_000
"""
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYENV_ROOT"),
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR"),
)


@dataclass(frozen=True)
class Stage:
    folder: Path

    @property
    def repo(self) -> Path:
        return self.folder / "till"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def build(self) -> None:
        self.home.mkdir(mode=0o700, parents=True)
        (self.home / "config.toml").write_text(_CONFIG, encoding="utf-8")
        for source in SAMPLE.rglob("*.txt"):
            target = self.repo / source.relative_to(SAMPLE).with_suffix("")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Wakeline demo")
        self.git("config", "user.email", "demo@wakeline.invalid")
        self.git("add", "--force", ".")
        self.git("commit", "--message", "feat: read and show prices")

    def git(self, *arguments: str) -> str:
        command = ["git", "-C", str(self.repo), *arguments]
        return subprocess.run(command, env=_environment(), check=True, stdout=subprocess.PIPE, text=True).stdout

    def environment(self, model_url: str) -> dict[str, str]:
        model = {"OPENAI_API_BASE": model_url, "OPENAI_API_KEY": "no-key-for-the-scripted-model"}
        return {**_environment(), **model, "WAKELINE_HOME": str(self.home)}


def _environment() -> dict[str, str]:
    """Only named variables are inherited, so no key, proxy or setting of the user's reaches the demo."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # The sample's tests need a python3, and ours may be the only one on the machine.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return {**inherited, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
