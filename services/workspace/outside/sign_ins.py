"""Where vendors' agents keep a subscription's sign-in. Only the names of these files are ever looked at."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from wakeline.services.workspace.local import toolchains

_IN_HOME = (".claude", ".codex", ".gemini", ".qwen", ".copilot", ".config/github-copilot", ".local/share/opencode")
_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
_FILES = (".claude.json*", ".credentials.json*", "auth.json*", "oauth_creds.json*", "google_accounts.json*")
"""With the copies that people make to switch accounts."""


def places(environ: Mapping[str, str]) -> Iterator[Path]:
    """The real paths of the sign-ins, and of their folders. An agent that is installed in one can still be shown."""
    home = toolchains.user_home(environ)
    folders = [home / name for name in _IN_HOME] + [Path(environ[name]) for name in _VARIABLES if environ.get(name)]
    yield from (folder.resolve() for folder in folders)
    yield from (file.resolve() for folder in (home, *folders) for name in _FILES for file in folder.glob(name))
