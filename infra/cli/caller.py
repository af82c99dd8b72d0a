"""Who runs this command, and how: at a terminal or not, and with a gateway of their choice or not."""

import getpass
import os
import sys

from wakeline.contracts.tokens import is_named_token
from wakeline.launcher.home import given_token


def is_remote() -> bool:
    return bool(os.environ.get("WAKELINE_URL"))


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def has_named_token() -> bool:
    return is_remote() and is_named_token(given_token() or "")


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
