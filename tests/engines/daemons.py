"""Private engines. Each lives in one folder, listens only there or on loopback, and is stopped by its process id."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.ports import free_port

TOOLS = Path(__file__).parents[2] / ".tools"
START_SECONDS = 120
# These leave the machine's own network alone. Containers have the network `none` or `host`.
DOCKER_FLAGS = ("--iptables=false", "--ip6tables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false")
USERS = ("admin", "worker", "stranger")
"""Only `admin` has rights, until a test grants some."""


def program(name):
    folders = [*map(str, TOOLS.glob("*/bin")), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.fail(f"no {name}; run `make test-engines`")


@contextmanager
def running(argv, log, probe):
    """Fails with the end of the log if the program ends, or if `probe` never gets a good HTTP response."""
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, argv)), stdout=output, stderr=output, stdin=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(probe):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{argv[0]} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def _answers(probe):
    with suppress(httpx.TransportError, OSError):
        return probe().is_success
    return False


@contextmanager
def docker_engine(folder):
    """Gives the value for DOCKER_HOST. The folder's path must be short, since sockets lie deep in it."""
    address = folder / "docker.sock"
    (folder / "daemon.json").write_text("{}")
    argv = [program("dockerd"), "-H", f"unix://{address}", "--config-file", folder / "daemon.json", *DOCKER_FLAGS]
    argv += ["--data-root", folder / "data", "--exec-root", folder / "exec", "--pidfile", folder / "pid"]
    with (
        httpx.Client(transport=httpx.HTTPTransport(uds=str(address))) as client,
        running(argv, folder / "log", lambda: client.get("http://docker/_ping")),
    ):
        yield f"unix://{address}"


@dataclass(frozen=True)
class ApiServer:
    url: str
    folder: Path
    tokens: dict

    @property
    def certificate(self):
        return self.folder / "certificates/apiserver.crt"

    def kubeconfig(self, user="admin", namespace="default"):
        path = self.folder / f"{user}-{namespace}.kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "c", "cluster": {"server": self.url, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": user, "namespace": namespace}}],
            "current-context": "c",
        }
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None):
        """As `admin`."""
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        headers |= {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        trusted = ssl.create_default_context(cafile=self.certificate)
        return httpx.request(method, self.url + path, json=body, headers=headers, verify=trusted, trust_env=False)


@contextmanager
def kubernetes_api(folder):
    """With RBAC and Pod Security. No kubelet or controller runs, so pods stay Pending and namespaces start empty."""
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [program("etcd"), "--data-dir", folder / "etcd", "--listen-peer-urls", peer, "--unsafe-no-fsync"]
    etcd += ["--listen-client-urls", store, "--advertise-client-urls", store]
    server = ApiServer(f"https://127.0.0.1:{port}", folder, {user: secrets.token_hex() for user in USERS})
    rows = [f"{token},{user},{user},{'system:masters' * (user == 'admin')}\n" for user, token in server.tokens.items()]
    (folder / "tokens").write_text("".join(rows))
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    client = ["-subj", "/CN=holder", "-keyout", folder / "client.key", "-out", folder / "client.crt"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", "-newkey", "rsa", *client], check=True, capture_output=True)
    flags = {
        "client-ca-file": folder / "client.crt",
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": folder / "certificates",
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-key-file": folder / "key",
        "service-account-signing-key-file": folder / "key",
        "service-account-issuer": server.url,
        "service-cluster-ip-range": "10.0.0.0/24",
        "endpoint-reconciler-type": "none",
    }
    argv = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items())]
    with (
        running(etcd, folder / "etcd.log", lambda: httpx.get(f"{store}/health", trust_env=False)),
        running(argv, folder / "log", lambda: server.request("GET", "/readyz")),
    ):
        yield server
