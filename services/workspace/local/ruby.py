"""Where Bundler keeps a project's gems, and its settings without the logins among them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wakeline.services.workspace.local.worktree import Worktree, read_text
from wakeline.services.workspace.sandboxes.activation import parent

CONFIG = ".bundle/config"
HARMLESS = tuple(
    f"BUNDLE_{name}"
    for name in ("PATH", "PATH__SYSTEM", "WITH", "WITHOUT", "ONLY", "DEPLOYMENT", "FROZEN", "FORCE_RUBY_PLATFORM")
)
_SETTING = re.compile(r"""(?m)^(\w+): *["']?([\w./: ~-]*)["']?\s*$""")


def settings(config: Path) -> dict[str, str]:
    return {name: value for name, value in _SETTING.findall(read_text(config)) if name in (*HARMLESS, "BUNDLE_GEMFILE")}


def harmless_config(config: Path) -> str:
    return "---\n" + "".join(f'{name}: "{value}"\n' for name, value in settings(config).items())


def gem_projects(worktree: Worktree) -> list[str]:
    return sorted(set(map(parent, worktree.named("Gemfile", "gems.rb"))))


def bundle_folders(worktree: Worktree) -> Iterator[str]:
    """Only the folder `ruby` of a bundle's path has gems, and `.bundle` may have logins beside it."""
    for folder in gem_projects(worktree):
        chosen = settings(worktree.root / folder / CONFIG).get("BUNDLE_PATH", ".bundle")
        for name in (chosen, "vendor/bundle"):
            gems = Path(os.path.normpath(worktree.root / folder / name / "ruby"))
            if gems.is_relative_to(worktree.root) and gems.resolve() == gems and any(gems.glob("*/specifications")):
                yield str(gems.relative_to(worktree.root))
