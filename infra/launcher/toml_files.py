"""Reads `config.toml` and `wakeline.toml` as plain tables. Unlike `config`, it imports no service."""

import tomllib
from pathlib import Path
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.settings import MAX_FILE_BYTES
from wakeline.contracts.validation import not_utf8


def load(path: Path) -> dict[str, Any]:
    """A file that does not exist is empty."""
    return parse(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        if not (path.exists() or path.is_symlink()):
            return ""
        if not path.exists():
            raise Refused("setup", f"{path} is a link to {path.readlink()}, which does not exist")
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise Refused("setup", f"{path} must be a file of at most {MAX_FILE_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused("setup", f"{path} is {not_utf8(error)}") from error
    except OSError as error:
        raise Refused("setup", f"cannot read {path}: {error.strerror}") from error


def parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused("setup", f"cannot read {name} as UTF-8 TOML: {error}") from error
