"""Each way of signing in that a kubeconfig can name, against a real API server."""

import json
import select
import socket
import threading
from base64 import b64encode
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from wakeline.services.workspace.containers import kubeconfig
from wakeline.services.workspace.containers.engine import EngineFailed
from wakeline.services.workspace.containers.kubernetes_api import ApiServer


def signed_in_as(api):
    review = api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


@pytest.fixture
def connect(api_server, tmp_path):
    def connect(user, **cluster):
        config = json.loads(api_server.kubeconfig().read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in cluster.items()}
        (tmp_path / "config").write_text(json.dumps(config))
        return ApiServer(kubeconfig.current_context({"KUBECONFIG": str(tmp_path / "config")}))

    return connect


def printing(file, status):
    file.write_text(json.dumps({"status": status}))
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(file)]}}


def test_a_client_certificate_comes_from_files_from_the_config_or_from_a_plugin(api_server, connect, tmp_path):
    certificate, key = api_server.folder / "client.crt", api_server.folder / "client.key"
    files = {"client-certificate": certificate, "client-key": key}
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    users = [
        {name: str(file) for name, file in files.items()},
        {f"{name}-data": b64encode(file.read_bytes()).decode() for name, file in files.items()},
        printing(tmp_path / "out", status),
    ]
    assert [signed_in_as(connect(user)) for user in users] == ["holder"] * 3


def test_a_plugin_runs_again_only_when_its_token_is_refused(api_server, connect, tmp_path):
    api = connect(printing(tmp_path / "out", {"token": "revoked"}))
    with pytest.raises(EngineFailed, match="Unauthorized"):
        signed_in_as(api)
    for user in ("worker", "stranger"):
        printing(tmp_path / "out", {"token": api_server.tokens[user]})
        assert signed_in_as(api) == "worker"


def test_a_pod_signs_in_with_its_service_account(api_server, tmp_path, monkeypatch):
    files = {"token": api_server.tokens["worker"], "namespace": "own", "ca.crt": api_server.certificate.read_text()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    url = urlsplit(api_server.url)
    context = kubeconfig.current_context({"KUBERNETES_SERVICE_HOST": url.hostname, "KUBERNETES_SERVICE_PORT": url.port})
    assert (context.namespace, signed_in_as(ApiServer(context))) == ("own", "worker")


def test_the_servers_certificate_is_checked_for_calls_and_for_sockets(api_server, connect):
    user = {"token": api_server.tokens["worker"]}
    for wrong in ({"certificate_authority": str(api_server.folder / "client.crt")}, {"tls_server_name": "other"}):
        with pytest.raises(EngineFailed, match="CERTIFICATE_VERIFY_FAILED"):
            signed_in_as(connect(user, **wrong))
        with pytest.raises(EngineFailed, match="CERTIFICATE_VERIFY_FAILED"):
            connect(user, **wrong).open_socket("/api/v1/namespaces/default/pods/a/exec", {}, "v4.channel.k8s.io")
        assert signed_in_as(connect(user, **wrong, insecure_skip_tls_verify=True)) == "worker"
    assert signed_in_as(connect(user, tls_server_name="kubernetes.default")) == "worker"


def test_a_cluster_in_a_range_of_no_proxy_is_reached_directly(api_server, connect, monkeypatch):
    socks = api_server.url.replace("https", "socks5")
    for name, value in {"https_proxy": socks, "all_proxy": socks, "no_proxy": "127.0.0.0/8"}.items():
        monkeypatch.setenv(name, value)
    api = connect({"token": api_server.tokens["worker"]})

    assert signed_in_as(api) == "worker"
    with pytest.raises(EngineFailed, match="Handshake status 40"):
        api.open_socket("/api/v1/namespaces/default/pods/a/exec", {}, "v4.channel.k8s.io")


@pytest.fixture
def tunnel(api_server):
    """A proxy that leads only to the API server. `asked` has each request for a tunnel."""

    def relay(client, *_):
        proxy.asked.append(client.recv(4096))
        with socket.create_connection(("127.0.0.1", urlsplit(api_server.url).port)) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        proxy.asked, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever).start()
        yield proxy
        proxy.shutdown()


def test_a_proxy_url_carries_calls_and_sockets_to_the_server_that_is_named(api_server, connect, tunnel, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    user, url = {"token": api_server.tokens["worker"]}, f"http://127.0.0.1:{tunnel.server_address[1]}"
    api = connect(user, proxy_url=url, tls_server_name="kubernetes.default")

    assert signed_in_as(api) == "worker"
    with pytest.raises(EngineFailed, match="Handshake status 40"):
        api.open_socket("/api/v1/namespaces/default/pods/a/exec", {}, "v4.channel.k8s.io")
    assert len(tunnel.asked) == 2
    with pytest.raises(EngineFailed, match="CERTIFICATE_VERIFY_FAILED"):
        signed_in_as(connect(user, proxy_url=url, tls_server_name="other"))


def test_a_proxy_that_cannot_carry_a_socket_is_refused_at_once(api_server, connect):
    with pytest.raises(EngineFailed, match="only through an http:// proxy"):
        connect({}, proxy_url=api_server.url)
