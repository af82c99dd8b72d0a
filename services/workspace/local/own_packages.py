"""The packages that a repository publishes, by the names under which a copy would be installed or downloaded."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

from packaging.version import InvalidVersion, Version

from wakeline.services.kit.manifests import load_json, value_at
from wakeline.services.kit.paths import parent
from wakeline.services.workspace.local.distributions import TESTS_OR_EXAMPLES
from wakeline.services.workspace.local.user_checkout import UserCheckout, read_text


@dataclass(frozen=True)
class OwnPackage:
    name: str
    folder: str
    version: str = ""
    """The base's, where its manifest says."""
    required: frozenset[str] = frozenset()
    """Its own releases that the base requires. Only Go, whose manifests have no version, needs this."""

    def is_earlier(self, release: str) -> bool:
        """Tools that the tests need may depend on an old release. One of the base's own version may be newer."""
        with suppress(InvalidVersion):
            return release in self.required or Version(release) < Version(self.version)
        return False


def own_packages(checkout: UserCheckout, manifest: str) -> list[OwnPackage]:
    """Those of the manifests with this name, each under the base's name for it and under today's."""
    found = []
    for path in checkout.named(manifest):
        if not TESTS_OR_EXAMPLES.search(parent(path)):
            name, version = _declared(manifest, _text_at_base(checkout, path))
            today, _ = _declared(manifest, read_text(checkout.root / path))
            for each in sorted({name, today} - {""}):
                required = _in_go_sums(checkout, each) if manifest == "go.mod" else ()
                found.append(OwnPackage(each, parent(path), version, frozenset(required)))
    return found


def _text_at_base(checkout: UserCheckout, path: str) -> str:
    return checkout.clone.read_path(checkout.clone.repository.base_tree, path).decode("utf-8-sig", "replace")


def _in_go_sums(checkout: UserCheckout, module: str) -> Iterator[str]:
    for path in checkout.named("go.sum"):
        yield from re.findall(rf"(?m)^{re.escape(module)} ([^\s/]+) ", _text_at_base(checkout, path))


def _declared(manifest: str, text: str) -> tuple[str, str]:
    try:
        name, version = _READERS[manifest](text)
    except (ValueError, RecursionError, ElementTree.ParseError):
        return "", ""
    is_a_name = isinstance(name, str) and re.fullmatch(r"[@\w][\w.~-]*([/:]\w[\w.~-]*)*", name)
    return str(name) if is_a_name else "", str(version)


def _of_node(text: str) -> tuple[object, object]:
    declared = load_json(text)
    return declared.get("name"), declared.get("version")


def _of_cargo(text: str) -> tuple[object, object]:
    declared = tomllib.loads(text)
    return value_at(declared, "package.name"), value_at(declared, "package.version")


def _of_go(text: str) -> tuple[object, object]:
    found = re.search(r'(?m)^module\s+"?([^\s"]+)', text)
    return found and found[1], None


def _of_maven(text: str) -> tuple[object, object]:
    pom = ElementTree.fromstring(text)
    group, version = (pom.findtext(f"{{*}}{tag}") or pom.findtext(f"{{*}}parent/{{*}}{tag}") for tag in _INHERITED)
    return f"{group}:{pom.findtext('{*}artifactId')}", (version or "").removesuffix("-SNAPSHOT")


_INHERITED = ("groupId", "version")
_READERS: dict[str, Callable[[str], tuple[object, object]]] = {
    "package.json": _of_node,
    "Cargo.toml": _of_cargo,
    "go.mod": _of_go,
    "pom.xml": _of_maven,
}
