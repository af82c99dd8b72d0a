"""Finds the cluster and signs in to it, as kubectl does. Every function blocks."""

import json
import math
import os
import ssl
import subprocess
import tempfile
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from wakeline.contracts.cuts import error_line
from wakeline.services.workspace.containers.engine import EngineFailed

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PLUGIN_SECONDS = 300
"""A plugin may wait for its user to sign in with a browser."""
RENEWAL_SECONDS = 60
_MALFORMED = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError, yaml.YAMLError)
_PLUGINS_SETTINGS = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class Entry:
    """A cluster, user or context of a kubeconfig. Its paths are relative to the folder of its own file."""

    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    folder: Path = Path()

    def get(self, key: str) -> Any:
        return self.fields.get(key) or None

    def content(self, key: str) -> bytes:
        """What is given in the file itself under `KEY-data`, or else in the file that `KEY` names."""
        if data := self.get(f"{key}-data"):
            return b64decode(data)
        return (self.folder / path).read_bytes() if (path := self.get(key)) else b""


@dataclass(frozen=True)
class Credentials:
    tls: ssl.SSLContext
    headers: dict[str, str] = field(repr=False)
    expires: float


@dataclass(frozen=True)
class Context:
    server: str
    namespace: str
    cluster: Entry
    user: Entry

    def sign_in(self) -> Credentials:
        try:
            return self._from_plugin(plugin) if (plugin := self.user.get("exec")) else self._from_files()
        except _MALFORMED as error:
            raise EngineFailed(f"the credentials for {self.server} cannot be used: {_reason(error)}") from error

    def _from_files(self) -> Credentials:
        user = self.user
        tls = self._tls(user.content("client-certificate"), user.content("client-key"))
        of_provider = (user.get("auth-provider") or {}).get("config", {})
        token = user.content("tokenFile").decode() or user.get("token") or of_provider.get("id-token")
        headers = _bearer(token or of_provider.get("access-token"))
        if not headers and (name := user.get("username")):
            headers = {"Authorization": "Basic " + b64encode(f"{name}:{user.get('password') or ''}".encode()).decode()}
        return Credentials(tls, headers, time.time() + RENEWAL_SECONDS)  # A pod's token is replaced every hour.

    def _from_plugin(self, plugin: Mapping[str, Any]) -> Credentials:
        status = json.loads(self._run(plugin))["status"]
        certificate = status.get("clientCertificateData", "").encode() or self.user.content("client-certificate")
        key = status.get("clientKeyData", "").encode() or self.user.content("client-key")
        end = status.get("expirationTimestamp")
        expires = datetime.fromisoformat(end).timestamp() - RENEWAL_SECONDS if end else math.inf
        return Credentials(self._tls(certificate, key), _bearer(status.get("token")), expires)

    def _run(self, plugin: Mapping[str, Any]) -> bytes:
        name, spec = plugin["command"], {"interactive": False}
        about = {"cluster": self._described()} if plugin.get("provideClusterInfo") else {}
        request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec | about}
        environ = {**os.environ, **{each["name"]: each["value"] for each in plugin.get("env") or ()}}
        environ["KUBERNETES_EXEC_INFO"] = json.dumps(request)
        argv = [self.user.folder / name if "/" in name else name, *(plugin.get("args") or ())]
        try:
            ran = subprocess.run(
                argv, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=PLUGIN_SECONDS, check=False
            )
        except FileNotFoundError:
            hint = error_line(plugin.get("installHint") or "install it", 300)
            raise EngineFailed(f"your kubeconfig signs in with {name}, which is not installed; {hint}") from None
        except subprocess.TimeoutExpired:
            raise EngineFailed(f"your kubeconfig's {name} did not sign in within {PLUGIN_SECONDS} s") from None
        if ran.returncode:
            said = error_line(ran.stderr.decode(errors="replace"), 300)
            raise EngineFailed(f"your kubeconfig's {name} could not sign in: {said}")
        return ran.stdout

    def _described(self) -> dict[str, Any]:
        """The cluster, as a plugin is told of it."""
        names = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        extensions = {each["name"]: each["extension"] for each in self.cluster.get("extensions") or ()}
        described = {name: self.cluster.get(name) for name in names} | {"config": extensions.get(_PLUGINS_SETTINGS)}
        described["certificate-authority-data"] = b64encode(self.cluster.content("certificate-authority")).decode()
        return {name: value for name, value in described.items() if value}

    def _tls(self, certificate: bytes, key: bytes) -> ssl.SSLContext:
        # From Python 3.13, the default context refuses the authorities of many older clusters.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.cluster.get("insecure-skip-tls-verify") is True:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := self.cluster.content("certificate-authority"):
            tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
            tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            tls.load_default_certs()
        if certificate:
            with tempfile.NamedTemporaryFile(buffering=0) as file:  # `ssl` reads a key only from a file.
                file.write(certificate + b"\n" + key)
                tls.load_cert_chain(file.name, password="")  # With none, OpenSSL would ask at the terminal.
        return tls


def current_context(environ: Mapping[str, str]) -> Context:
    """That of `KUBECONFIG`, else the cluster that this process runs in, else that of `~/.kube/config`."""
    named = environ.get("KUBECONFIG")
    try:
        if "KUBERNETES_SERVICE_HOST" in environ and not named:
            return _in_cluster(environ["KUBERNETES_SERVICE_HOST"], environ["KUBERNETES_SERVICE_PORT"])
        files = [Path(name).expanduser().absolute() for name in (named or "~/.kube/config").split(os.pathsep) if name]
        return _in_files(files)
    except _MALFORMED as error:
        raise EngineFailed(f"no cluster is configured ({_reason(error)}); set KUBECONFIG") from error


def _in_cluster(host: str, port: str) -> Context:
    return Context(
        server=f"https://{f'[{host}]' if ':' in host else host}:{port}",
        namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
        cluster=Entry({"certificate-authority": "ca.crt"}, SERVICE_ACCOUNT),
        user=Entry({"tokenFile": "token"}, SERVICE_ACCOUNT),
    )


def _in_files(files: list[Path]) -> Context:
    """Where files disagree, the first wins."""
    configs = [Entry(_parse(file), file.parent) for file in files if file.exists()]

    def find(kind: str, name: str) -> Entry:
        for config in configs:
            for each in config.get(f"{kind}s") or ():
                if each["name"] == name:
                    return Entry(each.get(kind) or {}, config.folder)
        raise ValueError(f"there is no {kind} named {name!r}")

    if (name := next(filter(None, (each.get("current-context") for each in configs)), None)) is None:
        raise ValueError(f"there is no current-context in {' or '.join(map(str, files))}")
    context = find("context", name)
    cluster = find("cluster", context.get("cluster"))
    user = find("user", context.get("user")) if context.get("user") else Entry()
    return Context(cluster.fields["server"].rstrip("/"), context.get("namespace") or "default", cluster, user)


def _parse(file: Path) -> Mapping[str, Any]:
    with file.open("rb") as stream:  # Given text, the parser's errors would quote lines that may hold a key.
        return yaml.safe_load(stream) or {}


def _bearer(token: str | None) -> dict[str, str]:
    if not (token := (token or "").strip()):
        return {}
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token holds a character that no token has")
    return {"Authorization": f"Bearer {token}"}


def _reason(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else error_line(error, 200)
