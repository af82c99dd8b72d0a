"""What the command line last showed, so that a command which names no session or gate never hits a newer one."""

import json
import os
from contextlib import suppress

from wakeline.contracts.gateway import SessionView
from wakeline.launcher.home import Home

SESSIONS_KEPT = 20
FILE = "last-shown.json"


def recall(home: Home) -> dict[str, list[str]]:
    """By session, the ids of the gates that were shown and are not answered from here. The latest session is last."""
    try:
        return dict(json.loads((home.cache / FILE).read_bytes()))
    except (OSError, ValueError):
        return {}


def note(home: Home, session: SessionView) -> None:
    session_id, gate_ids = session.session_id, [gate.gate_id for gate in session.gates]
    others = [(name, gates) for name, gates in recall(home).items() if name != session_id]
    draft = home.cache / f"{FILE}.{os.getpid()}"
    # Looking at a session must work on a full disk too, and with a remote gateway and no home.
    with suppress(OSError):
        draft.write_text(json.dumps(dict([*others, (session_id, gate_ids)][-SESSIONS_KEPT:])))
        draft.replace(home.cache / FILE)
