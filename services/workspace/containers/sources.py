"""What an engine would fetch for an image. It does that by itself, past the proxy, so a repository's say is limited."""

import re
from collections.abc import Collection, Iterator, Sequence
from string import Template

_AMBIGUOUS = re.compile(r"(?im)^\s*#\s*escape\s*=|\\\\[ \t\r]*$")
"""With these, Docker could end a line where this module does not."""
_IMAGE = re.compile(r"[\w][\w.:/@-]*")


class Forbidden(Exception):
    """The message is one line for a person."""


def require_known_registry(image: str, registries: Collection[str]) -> None:
    first, slash, _ = image.partition("/")
    names_a_host = slash and (re.search(r"[.:A-Z]", first) or first == "localhost")
    if names_a_host and first not in registries:
        raise Forbidden(f"it would be pulled from {first}; add that to containers.registries in your config.toml")


def base_images(dockerfile: str) -> list[str]:
    """The images that it starts or copies from. Raises `Forbidden` if the build could fetch anything else."""
    if _AMBIGUOUS.search(dockerfile):
        raise Forbidden("an `escape` directive, or a line that ends with two backslashes, is not supported")
    arguments: dict[str, str] = {}
    stages, images, has_begun = {"scratch"}, [], False
    for keyword, words in _instructions(dockerfile):
        plain = [word for word in words if not word.startswith("--")]
        if keyword == "ARG" and not has_begun:
            arguments |= _arguments(" ".join(words), arguments)
        elif keyword == "ADD" and _may_be_remote(plain):
            raise Forbidden("its ADD could fetch past the proxy; use COPY for a file, or RUN for a download")
        elif keyword == "FROM" and plain:
            images += _unless_stage(Template(plain[0]).safe_substitute(arguments), stages)
            stages, has_begun = stages | {name.lower() for name in plain[2:]}, True
        elif keyword == "COPY":
            flags = [re.sub(r"[\"'\\]", "", word) for word in words]
            for source in (flag.removeprefix("--from=") for flag in flags if flag.startswith("--from=")):
                images += [] if source.isdigit() else _unless_stage(source, stages)
    return list(dict.fromkeys(images))


def _arguments(text: str, earlier: Collection[str]) -> dict[str, str]:
    """A value that is not plain becomes one that no image's name can hold."""
    name, _, value = text.partition("=")
    plain = re.fullmatch(r"""(["']?)([\w.:/@-]*)\1""", value)
    if name in earlier or " " in name or (not plain and "=" in value):
        raise Forbidden("before its first FROM, set each ARG once and on a line of its own")
    return {name: plain[2] if plain else "$"}


def _may_be_remote(words: Sequence[str]) -> bool:
    is_list = bool(words) and words[0].startswith("[")
    return re.search(r"[:$\\@]", " ".join(words if is_list else words[:-1])) is not None


def _unless_stage(name: str, stages: Collection[str]) -> list[str]:
    if not _IMAGE.fullmatch(name):
        raise Forbidden(f"it is not plain which image {name[:100]!r} is; spell the name out")
    return [] if name.lower() in stages and "/" not in name else [name]


def _instructions(dockerfile: str) -> Iterator[tuple[str, list[str]]]:
    lines = [line.rstrip("\r") for line in dockerfile.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    for line in re.sub(r"\\[ \t]*\n", "", "\n".join(lines)).split("\n"):
        words = line.split()
        words = words[1:] if words and words[0].upper() == "ONBUILD" else words
        if words:
            yield words[0].upper(), words[1:]
