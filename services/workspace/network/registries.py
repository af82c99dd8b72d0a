"""Reads where the user's package managers fetch from. A sandbox gets those addresses, and never a credential."""

import configparser
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import tomlkit

from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.local.toolchains import search_path, user_home
from wakeline.services.workspace.network import proxy

_VARIABLE = re.compile(
    r"(?i)PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST)|UV_(INDEX|DEFAULT_INDEX|INDEX_URL|EXTRA_INDEX_URL)"
    r"|(NPM_CONFIG|PNPM_CONFIG|BUN_CONFIG|YARN|COREPACK_NPM)_REGISTRY|YARN_NPM_REGISTRY_SERVER|PDM_PYPI_URL"
    r"|PIPENV_PYPI_MIRROR|GO(PROXY|SUMDB|NOSUMDB|PRIVATE)|CARGO_REGISTRIES_\w+_INDEX"
)
_CARGO_SETTINGS = ".cargo/config.toml"
MAVEN_SETTINGS = ".m2/settings.xml"
_URL = re.compile(r"""https?://(?:(?![,|]https?://)[^\s<>])*@[^\s"',|<>]+|https?://[^\s"',|<>]+""")
_OTHER_LOGIN = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@")
_TOKEN = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9_=-]{16,}|(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9_]{16,}")
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,2}|(~> ?|[<>]?= ?)?\d{1,2}(\.(\d{1,2}|x)){1,2}(-SNAPSHOT)?")

Paths = Sequence[str | Path | None]


@dataclass(frozen=True)
class Registries:
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """The settings files to write in a sandbox, by their path from its home folder."""
    tools: tuple[str, str] = ("", "")
    """The PATH and the home folder with which the user's package managers run."""

    @classmethod
    def find(cls, environ: Mapping[str, str], checkout: Path, secrets: Secrets) -> "Registries":
        """Reads the user's variables and settings files. Blocking."""
        files = {}
        for place, (sources, extract) in _settings(environ, checkout).items():
            # A file that its own tool could not read names no registry.
            with suppress(ValueError, TypeError, AttributeError, LookupError, SyntaxError, configparser.Error):
                if text := extract(list(_texts(sources))):
                    files[place] = without_credentials(text, secrets)
        named = {name: value for name, value in environ.items() if value and _VARIABLE.fullmatch(name)}
        tools = os.pathsep.join(map(str, search_path(environ))), str(user_home(environ))
        return cls({name: without_credentials(value, secrets) for name, value in named.items()}, files, tools)

    @property
    def text(self) -> str:
        return "\n".join([*(f"{name}={value}" for name, value in self.variables.items()), *self.files.values()])

    @property
    def of_cargo_and_maven(self) -> str:
        """The cargo and Maven settings. They come only from the user, while a checkout can add to `.npmrc`."""
        indexes = (value for name, value in self.variables.items() if name.upper().startswith("CARGO_"))
        return "\n".join([*indexes, *(self.files.get(path, "") for path in (_CARGO_SETTINGS, MAVEN_SETTINGS))])

    def home_files(self, *, for_java_online: bool) -> dict[str, str]:
        """`files`, with proxy settings for Maven and Gradle if needed, since those ignore the proxy variables."""
        files = dict(self.files)
        inside = files.get(MAVEN_SETTINGS, "")
        if for_java_online:
            inside += f"<proxies>{''.join(map(_maven_proxy, ('http', 'https')))}</proxies>"
            files[".gradle/gradle.properties"] = "".join(map(_gradle_proxy, ("http", "https")))
        return files | ({MAVEN_SETTINGS: f"<settings>{inside}</settings>\n"} if inside else {})


def _maven_proxy(protocol: str) -> str:
    where = f"<host>127.0.0.1</host><port>{proxy.PORT}</port>"
    return f"<proxy><id>{protocol}</id><protocol>{protocol}</protocol>{where}</proxy>"


def _gradle_proxy(protocol: str) -> str:
    return f"systemProp.{protocol}.proxyHost=127.0.0.1\nsystemProp.{protocol}.proxyPort={proxy.PORT}\n"


def _settings(environ: Mapping[str, str], checkout: Path) -> dict[str, tuple[Paths, Callable[[list[str]], str]]]:
    """For each file that a sandbox gets: the user's files to read (later ones win), and a function to filter them."""
    home = user_home(environ)
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    cargo = Path(environ.get("CARGO_HOME") or home / ".cargo")
    npmrc = environ.get("npm_config_userconfig") or environ.get("NPM_CONFIG_USERCONFIG") or home / ".npmrc"
    pip: Paths = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", home / ".pip/pip.conf", config / "pip/pip.conf"]
    return {
        ".npmrc": (["/etc/npmrc", "/usr/etc/npmrc", npmrc, checkout / ".npmrc"], _lines(r"(@[\w.-]+:)?registry *=")),
        ".yarnrc": ([home / ".yarnrc"], _lines(r'"?(@[\w.-]+:)?registry"? ')),
        ".yarnrc.yml": ([home / ".yarnrc.yml"], _lines("npmRegistryServer:")),
        ".pip/pip.conf": ([*pip, environ.get("PIP_CONFIG_FILE")], _of_pip),
        ".config/uv/uv.toml": (["/etc/uv/uv.toml", config / "uv/uv.toml", environ.get("UV_CONFIG_FILE")], _of_uv),
        ".config/go/env": ([environ.get("GOENV") or config / "go/env"], _lines("GO(PROXY|SUMDB|NOSUMDB|PRIVATE)=")),
        _CARGO_SETTINGS: ([cargo / "config", cargo / "config.toml"], _of_cargo),
        ".bundle/config": ([home / ".bundle/config"], _lines(r'"?BUNDLE_MIRROR__')),
        MAVEN_SETTINGS: (maven_settings_files(environ), safe_maven_settings),
    }


def _texts(paths: Paths) -> Iterator[str]:
    for path in map(Path, filter(None, paths)):
        with suppress(OSError):
            if path.is_file():
                yield path.read_text("utf-8-sig", "replace")


def _lines(start: str) -> Callable[[list[str]], str]:
    """Keeps the lines that start so, unless they use a variable: the sandbox lacks it, and Yarn would fail."""
    wanted = re.compile(rf"(?m)^(?!.*\$\{{)(?:{start}).*")
    return lambda texts: "".join(f"{found[0]}\n" for found in wanted.finditer("\n".join(texts)))


def _of_pip(texts: list[str]) -> str:
    parser = configparser.RawConfigParser(strict=False)
    for text in texts:
        parser.read_string(text)
    sections = (parser[name] for name in ("global", "install") if name in parser)
    given = {key.replace("_", "-"): " ".join(value.split()) for each in sections for key, value in each.items()}
    lines = [f"{key} = {value}\n" for key, value in _only(given, "index-url extra-index-url trusted-host").items()]
    return "".join(["[global]\n", *lines]) if lines else ""


def _of_uv(texts: list[str]) -> str:
    table = {key: value for text in texts for key, value in tomllib.loads(text).items()}
    kept = _only(table, "index-url extra-index-url")
    kept |= {"index": [_only(each, "name url default explicit") for each in table["index"]]} if "index" in table else {}
    kept |= {"pip": own} if (own := _only(table.get("pip", {}), "index-url extra-index-url")) else {}
    return tomlkit.dumps(kept)


def _of_cargo(texts: list[str]) -> str:
    table = {key: value for text in texts for key, value in tomllib.loads(text).items()}
    wanted = {"source": "replace-with registry", "registries": "index"}
    kept = {
        key: {name: _only(each, wanted[key]) for name, each in table[key].items()} for key in wanted if key in table
    }
    # A source that is a folder of the user's comes with cargo's other settings, and only to a local sandbox.
    return tomlkit.dumps(kept) if all(kept.get("source", {}).values()) else ""


def _only(table: Mapping[str, object], keys: str) -> dict[str, object]:
    return {key: table[key] for key in keys.split() if key in table}


def maven_settings_files(environ: Mapping[str, str]) -> list[Path]:
    """The user's `settings.xml`, and then that of the Maven installation."""
    installed = environ.get("MAVEN_HOME") or environ.get("M2_HOME")
    return [
        user_home(environ) / MAVEN_SETTINGS,
        Path(f"{installed}/conf" if installed else "/etc/maven", "settings.xml"),
    ]


def safe_maven_settings(texts: list[str]) -> str:
    roots = [ElementTree.fromstring(text.strip()) for text in texts]
    mirrors = (each for root in roots for each in root.iterfind("{*}mirrors/{*}mirror"))
    active = (each.text or "" for root in roots for each in root.iterfind("{*}activeProfiles/{*}activeProfile"))
    parts = {
        "mirrors": [
            _tag("mirror", _xml_fields(each, "id", "mirrorOf", "url"))
            for each in mirrors
            if each.findtext("{*}blocked") != "true"
        ],
        "profiles": [_profile(each) for root in roots for each in root.iterfind("{*}profiles/{*}profile")],
        "activeProfiles": [_tag("activeProfile", escape(each)) for each in active],
    }
    return "".join(_tag(name, "".join(inside)) for name, inside in parts.items())


def maven_children(element: ElementTree.Element, name: str, *tags: str) -> str:
    """The XML of the element's children of that name, with only these tags kept in them."""
    return "".join(_tag(name, _xml_fields(each, *tags)) for each in element.iterfind(f"{{*}}{name}"))


def _profile(profile: ElementTree.Element) -> str:
    parts = [_xml_fields(profile, "id"), maven_children(profile, "activation", "activeByDefault", "jdk")]
    for group, name in (("repositories", "repository"), ("pluginRepositories", "pluginRepository")):
        inside = (
            _xml_fields(each, "id", "url")
            + maven_children(each, "releases", "enabled")
            + maven_children(each, "snapshots", "enabled")
            for each in profile.iterfind(f"{{*}}{group}/{{*}}{name}")
        )
        parts.append(_tag(group, "".join(_tag(name, each) for each in inside)))
    given = {each.tag.rpartition("}")[2]: (each.text or "").strip() for each in profile.iterfind("{*}properties/*")}
    switches = (_tag(name, escape(value)) for name, value in given.items() if is_harmless(name, value))
    return _tag("profile", "".join([*parts, _tag("properties", "".join(switches))]))


def _xml_fields(element: ElementTree.Element, *tags: str) -> str:
    return "".join(_tag(tag, escape(element.findtext(f"{{*}}{tag}", "").strip())) for tag in tags)


def _tag(name: str, inside: str) -> str:
    return f"<{name}>{inside}</{name}>" if inside else ""


def is_harmless(name: str, value: str) -> bool:
    """Whether a setting is a boolean, a small number or a version, and so too short to be a credential."""
    return bool(re.fullmatch(r"[\w.-]+", name) and _SWITCH.fullmatch(value))


def without_credentials(text: str, secrets: Secrets) -> str:
    """Strips logins and tokens from URLs. The URL stays, or a tool might fetch a public package of the same name."""

    def bare(found: re.Match[str]) -> str:
        scheme, _, rest = found[0].partition("://")
        # An @ after a slash starts a scope's name. Any other ends a login, whose password may hold anything.
        host, *path = re.split(r"[?#]", re.sub(r"^.*[^/]@", "", rest))[0].split("/")
        return "/".join([f"{scheme}://{host}", *("hidden" if _TOKEN.fullmatch(part) else part for part in path)])

    return secrets.mask(_OTHER_LOGIN.sub("", _URL.sub(bare, text)))
