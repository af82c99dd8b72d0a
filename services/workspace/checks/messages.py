"""A failing test's message, as a few plain lines."""

import re
from pathlib import Path
from textwrap import dedent

from wakeline.contracts.cuts import cut_to
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.sandboxes import output

MAX_MESSAGES = 500
MAX_LINES = 8
MAX_CHARS = 500
READ_CHARS = 2000
"""The hooks cut a message here, perhaps inside a secret. JavaScript counts in UTF-16."""
_NOISE = re.compile(
    r"\s*(at .*(node_modules/|node:|<anonymous>\)$).*|note: run with `RUST_BACKTRACE.*|● Test suite failed to run"
    r"|Use -v to get more diff|)\s*"
)


def tidied(message: str, secrets: Secrets, folder: Path) -> str:
    """Without the runner's own frames, and with paths from the working folder."""
    text = output.plain(message[:READ_CHARS].encode(errors="replace"), secrets)
    if len(message.encode("utf-16-le", errors="replace")) >= 2 * READ_CHARS:
        text = output.before_cut(text, secrets)
    text = text.replace(f"{folder.as_uri()}/", "").replace(f"{folder}/", "")
    lines = [line.rstrip() for line in text.split("\n") if not _NOISE.fullmatch(line)]
    return cut_to(dedent("\n".join(lines[:MAX_LINES])), MAX_CHARS)
