"""The parts of Maven's settings.xml that say where packages come from."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from wakeline.services.workspace.local.toolchains import user_home
from wakeline.services.workspace.network.addresses import is_switch

OWN = ".m2/settings.xml"


def files(environ: Mapping[str, str]) -> list[Path]:
    """The user's, and then the installation's."""
    installed = environ.get("MAVEN_HOME") or environ.get("M2_HOME")
    return [user_home(environ) / OWN, Path(f"{installed}/conf" if installed else "/etc/maven", "settings.xml")]


def allowed(texts: list[str]) -> str:
    roots = [ElementTree.fromstring(text.strip()) for text in texts]
    mirrors = (each for root in roots for each in root.iterfind("{*}mirrors/{*}mirror"))
    active = (each.text or "" for root in roots for each in root.iterfind("{*}activeProfiles/{*}activeProfile"))
    parts = {
        "mirrors": [
            _tag("mirror", _only(each, "id", "mirrorOf", "url"))
            for each in mirrors
            if each.findtext("{*}blocked") != "true"
        ],
        "profiles": [_profile(each) for root in roots for each in root.iterfind("{*}profiles/{*}profile")],
        "activeProfiles": [_tag("activeProfile", escape(each)) for each in active],
    }
    return "".join(_tag(name, "".join(inside)) for name, inside in parts.items())


def each_of(element: ElementTree.Element, name: str, *tags: str) -> str:
    """Its children of that name, with only these tags in them."""
    return "".join(_tag(name, _only(each, *tags)) for each in element.iterfind(f"{{*}}{name}"))


def _profile(profile: ElementTree.Element) -> str:
    parts = [_only(profile, "id"), each_of(profile, "activation", "activeByDefault", "jdk")]
    for group, name in (("repositories", "repository"), ("pluginRepositories", "pluginRepository")):
        inside = (
            _only(each, "id", "url") + each_of(each, "releases", "enabled") + each_of(each, "snapshots", "enabled")
            for each in profile.iterfind(f"{{*}}{group}/{{*}}{name}")
        )
        parts.append(_tag(group, "".join(_tag(name, each) for each in inside)))
    given = {each.tag.rpartition("}")[2]: (each.text or "").strip() for each in profile.iterfind("{*}properties/*")}
    switches = (_tag(name, escape(value)) for name, value in given.items() if is_switch(name, value))
    return _tag("profile", "".join([*parts, _tag("properties", "".join(switches))]))


def _only(element: ElementTree.Element, *tags: str) -> str:
    return "".join(_tag(tag, escape(element.findtext(f"{{*}}{tag}", "").strip())) for tag in tags)


def _tag(name: str, inside: str) -> str:
    return f"<{name}>{inside}</{name}>" if inside else ""
