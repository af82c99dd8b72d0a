"""Reads and writes files of JSON values, plain or gzipped: one value, one a line, or an array of them."""

import gzip
import io
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from pydantic import ValidationError

from wakeline.contracts import atif
from wakeline.contracts.base import Refused
from wakeline.contracts.validation import explain
from wakeline.event_store.secrets import each_text

MAX_BYTES = 256 * 2**20
"""For all the files of one import together, once they are decompressed."""
MAX_FILES = 100_000
MAX_DEPTH = 100
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep"
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")  # Joining files with `cat` leaves a BOM at the start of a line.


class File(NamedTuple):
    name: str
    content: bytes
    """As it was on disk, so it may be gzipped."""


@dataclass(frozen=True)
class Value:
    place: str
    """The file and the line, for a message."""
    data: Any


@contextmanager
def at(place: str) -> Iterator[None]:
    """Turns a fault in the input into a refusal that says where it is."""
    try:
        yield
    except ValidationError as error:
        raise Refused("invalid", f"{place}: {explain(error).removeprefix('the request: ')}") from error
    except ValueError as error:
        raise Refused("invalid", f"{place}: {error}") from error


def read(path: Path) -> File:
    """Read at most one byte past the limit, which is enough for `parse` to refuse the file."""
    try:
        with path.open("rb") as file:
            return File(os.fsencode(path).decode(errors="replace"), file.read(MAX_BYTES + 1))
    except OSError as error:
        raise Refused("invalid", f"{path}: {error.strerror}") from error


def parse(files: Iterable[File]) -> Iterator[tuple[File, Iterator[Value]]]:
    room = MAX_BYTES
    for file in files:
        content = file.content if len(file.content) > MAX_BYTES else _decompressed(file, room + 1)
        if (room := room - len(content)) < 0:
            limit = f"{MAX_BYTES / 2**20:g} MiB"
            raise Refused("too_large", f"{file.name}: one import takes at most {limit}, once decompressed")
        yield file, _values(file.name, content)


def _values(name: str, content: bytes) -> Iterator[Value]:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused("invalid", f"{name}, line {line}: not UTF-8, which archives and ATIF files are") from error
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        place = f"{name}, line {line}"
        with at(place):
            data, end = _decode(text, start)
        if isinstance(data, list):
            yield from (_shallow(f"{place}, item {number}", item) for number, item in enumerate(data, 1))
        else:
            yield _shallow(place, data)


def _decompressed(file: File, limit: int) -> bytes:
    name, content = file
    if content.startswith(ZIP_MAGIC):
        raise Refused("invalid", f"{name}: this is a zip file; unpack it, and name the files that it held")
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit) if content.startswith(GZIP_MAGIC) else content
    except EOFError as error:
        raise Refused("invalid", f"{name}: the gzip data is cut short") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Refused("invalid", f"{name}: the gzip data is damaged ({error})") from error


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        data, end = json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not _NOT_SPACE.search(text, error.pos):
            raise ValueError("the JSON that begins here is cut short") from error
        fault = error.msg.removesuffix(" at")
        raise ValueError(f"not valid JSON ({fault} at line {error.lineno}, column {error.colno})") from error
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    return data, end


def _shallow(place: str, data: Any) -> Value:
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        items = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        level = [item for item in items if type(item) in (dict, list)]
    if level:
        raise Refused("invalid", f"{place}: {_TOO_DEEP}")
    return Value(place, data)


def is_trajectory(data: Any) -> bool:
    return isinstance(data, dict) and ("steps" in data or str(data.get("schema_version")).startswith("ATIF"))


def as_trajectory(data: Any) -> atif.Trajectory:
    return atif.Trajectory.model_validate(storable(data))


def storable(data: Any) -> Any:
    """The data with U+FFFD in place of NUL and lone surrogates, which the store cannot hold."""
    return each_text(data, lambda text: _UNSTORABLE.sub("\ufffd", text))


def line_of(data: Any) -> bytes:
    """One line of JSON, in ASCII, so that it has no control character and no editor changes its encoding."""
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def check_target(path: Path, *, replace: bool) -> None:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise Refused("invalid", f"{path} is not a regular file")
    if os.path.lexists(path) and not replace:
        raise Refused("conflict", f"{path} already exists; --force replaces it")


@contextmanager
def writing(path: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and only its owner can read it. A name in `.gz` is gzipped."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".wakeline-") as folder:
            draft = Path(folder, "export")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile("", "wb", 6, file, mtime=0) if path.suffix == ".gz" else nullcontext(file) as writer:
                    yield cast(IO[bytes], writer)
                file.flush()
                os.fsync(file.fileno())
            check_target(path, replace=replace)
            draft.replace(path)
    except OSError as error:
        raise Refused("storage", f"{path} cannot be written: {error.strerror}") from error
