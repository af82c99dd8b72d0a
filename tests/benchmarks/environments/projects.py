"""A clone, and the file beside it that says how its contributors run its suite."""

import os
import sys
import tomllib
from pathlib import Path
from string import Template

from pydantic import BaseModel, ConfigDict

from tests.benchmarks.verdicts.history import Clone

INHERITED = ("HOME", "USER", "LANG", "TERM", "TMPDIR", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT")


class Project(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    path: Path
    about: str
    command: str
    variables: dict[str, str] = {}
    held_out: bool = False

    @classmethod
    def described_in(cls, file):
        return cls.model_validate(tomllib.loads(file.read_text("utf-8-sig")) | {"path": file.with_suffix("")})

    @property
    def name(self):
        return self.path.name

    @property
    def clone(self):
        return Clone(self.path)

    @property
    def shell(self):
        """The variables of the contributor's shell, in which the benchmark's own virtualenv is not active."""
        path = (folder for folder in os.get_exec_path() if Path(folder) != Path(sys.executable).parent)
        plain = {name: os.environ[name] for name in INHERITED if name in os.environ} | {"PATH": os.pathsep.join(path)}
        known = plain | {"PWD": str(self.path)}
        return plain | {name: Template(value).safe_substitute(known) for name, value in self.variables.items()}
