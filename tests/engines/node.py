"""Stands in for a scheduler and a kubelet, which cannot run here. It runs each pod's own command in Docker.

The API server is real, and passes `exec` on to this node as it would to any other.
"""

import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

from docker.errors import DockerException
from docker.utils.socket import frames_iter
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

NAME = "stand-in"


class Node:
    def __init__(self, api, engine, namespace):
        self.containers = {}
        self._api = api
        self._engine = engine
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        self._stopped = threading.Event()

    def pods(self):
        return self._api.request("GET", self._pods).json()["items"]

    @contextmanager
    def running(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._api.certificate, self._api.certificate.with_suffix(".key"))
        options = {"ssl": tls, "subprotocols": ["v4.channel.k8s.io"], "max_size": None, "ping_interval": None}
        with serve(self._exec, "127.0.0.1", 0, **options) as server:
            status = {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}},
            }
            self._api.request(
                "POST", "/api/v1/nodes", {"metadata": {"name": NAME}, "status": status}
            ).raise_for_status()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            (tending := threading.Thread(target=self._tend)).start()
            try:
                yield self
            finally:
                self._stopped.set()
                tending.join()
                for container in self.containers.values():
                    container.remove(force=True)
                self._api.request("DELETE", f"/api/v1/nodes/{NAME}")

    def _tend(self):
        while not self._stopped.wait(0.2):
            for pod in self.pods():
                name = pod["metadata"]["name"]
                if "deletionTimestamp" in pod["metadata"]:
                    if name in self.containers:
                        self.containers.pop(name).remove(force=True)
                    self._api.request("DELETE", f"{self._pods}/{name}?gracePeriodSeconds=0")
                elif name not in self.containers:
                    self._api.request(
                        "POST", f"{self._pods}/{name}/binding", {"metadata": {"name": name}, "target": {"name": NAME}}
                    )
                    self.containers[name] = self._run(pod["spec"])
                else:
                    self._report(name, pod["status"]["phase"])

    def _run(self, spec):
        (wanted,), user = spec["containers"], spec["securityContext"]
        return self._engine.containers.run(
            wanted["image"],
            entrypoint=wanted["command"],
            user=f"{user['runAsUser']}:{user['runAsGroup']}",
            read_only=wanted["securityContext"]["readOnlyRootFilesystem"],
            cap_drop=wanted["securityContext"]["capabilities"]["drop"],
            tmpfs={mount["mountPath"]: "exec,mode=777" for mount in wanted["volumeMounts"]},
            network_mode="none",
            detach=True,
        )

    def _report(self, name, known):
        container = self.containers[name]
        container.reload()
        code = container.attrs["State"]["ExitCode"]
        phase = "Running" if container.status == "running" else "Failed" if code else "Succeeded"
        if phase != known:
            ended = {"terminated": {"exitCode": code, "message": container.logs().decode()}}
            status = {"name": "sandbox", "image": "", "imageID": container.attrs["Image"]}
            status["state"] = {"running": {}} if phase == "Running" else ended
            pod = {"metadata": {"name": name}, "status": {"phase": phase, "containerStatuses": [status]}}
            self._api.request("PATCH", f"{self._pods}/{name}/status", pod).raise_for_status()

    def _exec(self, websocket):
        """As in a real cluster, the command is not told when its client has gone."""
        asked = urlsplit(websocket.request.path)
        container = self.containers[asked.path.split("/")[3]]
        attached = container.exec_run(parse_qs(asked.query)["command"], stdin=True, socket=True).output
        attached._sock.settimeout(None)

        def pass_output_on():
            with suppress(OSError, ConnectionClosed, DockerException):
                for stream, content in frames_iter(attached._sock, tty=False):
                    websocket.send(bytes([stream]) + content)
            websocket.close()

        threading.Thread(target=pass_output_on, daemon=True).start()
        with suppress(OSError, ConnectionClosed):
            for message in websocket:
                attached._sock.sendall(message[1:])
