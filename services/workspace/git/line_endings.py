"""git's own `text` and `eol` conversions, as a tree's .gitattributes files ask for them. Every method blocks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

from wakeline.contracts.groups import in_groups
from wakeline.services.kit.git import Git, lines
from wakeline.services.workspace.git.clone import Clone, File, index_info
from wakeline.services.workspace.git.listings import REGULAR, Entry

READS_AT_ONCE = 500
RULES_KEPT = 32
_UNPRINTABLE = bytes({*range(32), 127} - set(b"\b\t\n\f\r\x1b"))


@dataclass(frozen=True)
class _Rule:
    automatic: bool
    """`text=auto`: binary files, and those that are stored with CRLF, stay as they are."""
    crlf: bool


class LineEndings:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._read = cache(clone.read)
        self._attribute_paths: set[str] | None = None
        """Where the tree has had a .gitattributes file. It gains one only through `stored`."""
        self._latest_rules = lru_cache(RULES_KEPT)(partial(_rules, clone, self._read))

    def checked_out(self, entries: Mapping[str, Entry]) -> Iterator[File]:
        """The files whose bytes in a working tree differ from those that are stored."""
        attributes = _attribute_files(entries)
        self._attribute_paths = set(attributes)
        if not any(b"eol=crlf" in self._read(entry.id) for entry in attributes.values()):
            return
        regular = [path for path, entry in entries.items() if entry.mode in REGULAR]
        rules = _rules(self._clone, self._read, attributes.items(), regular)
        paths = [path for path, rule in rules.items() if rule.crlf]
        for batch in in_groups(paths, READS_AT_ONCE):
            for path, stored in zip(batch, self._clone.git.contents([entries[path].id for path in batch]), strict=True):
                kept = rules[path].automatic and (b"\r" in stored or _is_binary(stored))
                if not kept and (content := with_crlf(stored)) != stored:
                    yield File(path, entries[path].mode, content)

    def stored(self, entries: Mapping[str, Entry], files: Sequence[File]) -> list[File]:
        """Changes to `entries` as `git add` would store them."""
        if self._attribute_paths is None:
            self._attribute_paths = set(_attribute_files(entries))
        self._attribute_paths |= {file.path for file in files if _holds_attributes(file.path)}
        paths = tuple(file.path for file in files if file.mode in REGULAR and b"\r\n" in file.content)
        if not paths:
            return list(files)
        write = self._clone.write_blob
        changed = {file.path: Entry(file.mode, write(file.content)) for file in files if _holds_attributes(file.path)}
        present = {path: entries[path] for path in self._attribute_paths if path in entries}
        rules = self._latest_rules(frozenset(_attribute_files(present | changed).items()), paths)

        def converts(file: File) -> bool:
            if file.path not in rules or not rules[file.path].automatic:
                return file.path in rules
            previous = self._clone.read(entries[file.path].id) if file.path in entries else b""
            return not _is_binary(file.content) and (b"\r\n" not in previous or _is_binary(previous))

        return [
            replace(file, content=file.content.replace(b"\r\n", b"\n")) if converts(file) else file for file in files
        ]


def _rules(
    clone: Clone, read: Callable[[str], bytes], attributes: Collection[tuple[str, Entry]], paths: Sequence[str]
) -> dict[str, _Rule]:
    """The rule for each path that is text. The clone overrides all attributes, so an empty repository is asked."""
    if not any(re.search(rb"text|eol=", read(entry.id)) for _, entry in attributes):
        return {}
    with Git.temporary(clone.object_format, clone.path) as empty:
        git = empty.using(GIT_OBJECT_DIRECTORY=str(clone.path / "objects"))
        git.run("update-index", "-z", "--index-info", stdin=index_info(dict(attributes)))
        asked = lines(paths, "\0")
        fields = git.text("check-attr", "--cached", "-z", "--stdin", "text", "eol", stdin=asked).split("\0")
    return {
        path: _Rule(automatic=text == "auto", crlf=eol == "crlf")
        for path, text, eol in zip(paths, fields[2::6], fields[5::6], strict=True)
        if text in ("set", "auto") or (text != "unset" and eol in ("lf", "crlf"))
    }


def with_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _attribute_files(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {path: entry for path, entry in entries.items() if _holds_attributes(path) and entry.mode in REGULAR}


def _holds_attributes(path: str) -> bool:
    return path.endswith("/.gitattributes") or path == ".gitattributes"


def _is_binary(content: bytes) -> bool:
    """By git's measure: a NUL, a lone CR, or over one control character for 128 others."""
    printable = len(content.translate(None, _UNPRINTABLE))
    has_lone_cr = content.count(b"\r") > content.count(b"\r\n")
    return b"\0" in content or has_lone_cr or printable // 128 < len(content) - printable
