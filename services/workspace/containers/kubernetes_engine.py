"""Sandboxes as pods. One ends by itself when its worker falls silent."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from websocket import WebSocket, WebSocketException

from wakeline.contracts.cuts import error_line
from wakeline.contracts.settings import Containers, Limits
from wakeline.services.workspace.containers.engine import (
    NOBODY,
    RUNTIME_DIR,
    ContainerImage,
    EngineFailed,
    Volume,
    python_command,
    runner_command,
)
from wakeline.services.workspace.containers.kubeconfig import current_context
from wakeline.services.workspace.containers.kubernetes_api import CALL_SECONDS, ApiServer

Object = Mapping[str, Any]

LABELS = {"app.kubernetes.io/name": "wakeline-sandbox"}
SILENCE_SECONDS = 120
START_SECONDS = 600
POLL_SECONDS = 0.25
MESSAGE_BYTES = 2**20
RIGHTS = (
    *(("", "pods", verb) for verb in ("create", "get", "list", "delete")),
    *(("", "pods/exec", verb) for verb in ("create", "get")),
    ("networking.k8s.io", "networkpolicies", "list"),
)
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_SELECTOR = ",".join(map("=".join, LABELS.items()))
_FATAL_REASONS = ("InvalidImageName", "ErrImageNeverPull", "ImagePullBackOff", "CreateContainerConfigError")
# The runner is started by `exec`, because all that this process prints goes to the cluster's logs.
_WATCHDOG = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while signal.sigtimedwait([signal.SIGUSR1], {seconds}): pass"""


def manifest(image: str, limits: Limits) -> dict[str, Any]:
    """A sandbox's pod, within the `restricted` level of Pod Security."""
    container = {
        "name": "sandbox",
        "image": image,
        "command": python_command(_WATCHDOG.format(seconds=SILENCE_SECONDS)),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "resources": {
            "limits": {"memory": f"{limits.memory_mb}Mi", "cpu": f"{round(limits.cpus * 1000)}m"},
            "requests": {"memory": f"{limits.memory_mb // 8}Mi", "cpu": f"{round(limits.cpus * 125)}m"},
        },
        "volumeMounts": [{"name": "work", "mountPath": str(RUNTIME_DIR)}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    user = {"runAsNonRoot": True, "runAsUser": NOBODY, "runAsGroup": NOBODY}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "wakeline-sandbox-", "labels": LABELS},
        "spec": {
            "containers": [container],
            "volumes": [{"name": "work", "emptyDir": {}}, {"name": "tmp", "emptyDir": {}}],
            "securityContext": {**user, "seccompProfile": {"type": "RuntimeDefault"}},
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            "activeDeadlineSeconds": limits.seconds_per_session,
        },
    }


def running_image(pod: Object) -> str | None:
    status = _status(pod)
    return status.get("imageID") if "running" in status.get("state", {}) else None


def delay(pod: Object) -> tuple[str, bool]:
    """Why the pod is not running, and whether it never will."""
    status, state = pod.get("status", {}), _status(pod).get("state", {})
    unmet = [each for each in status.get("conditions", ()) if each["status"] == "False" and each.get("message")]
    cause = state.get("terminated") or state.get("waiting") or next(iter(unmet), status)
    is_over = status.get("phase") in ("Failed", "Succeeded") or cause.get("reason") in _FATAL_REASONS
    return cause.get("message") or cause.get("reason") or f"it is {status.get('phase', 'Pending')}", is_over


def isolation_problem(policies: Iterable[Object]) -> str | None:
    """Policies add up, so one that allows something undoes one that denies all."""
    ours = [policy for policy in policies if _selects(policy["spec"].get("podSelector", {}))]
    for policy in ours:
        if any(policy["spec"].get(way.lower()) for way in policy["spec"]["policyTypes"]):
            return f"its NetworkPolicy {policy['metadata']['name']} gives sandboxes a network; leave them out of it"
    if {way for policy in ours for way in policy["spec"]["policyTypes"]} != {"Ingress", "Egress"}:
        return "it has no NetworkPolicy that denies sandboxes all ingress and egress; docs/security.md has one"
    return None


def _status(pod: Object) -> Object:
    return next((each for each in pod.get("status", {}).get("containerStatuses", ()) if each["name"] == "sandbox"), {})


def _selects(selector: Object) -> bool:
    def holds(rule: Object) -> bool:
        found = LABELS.get(rule["key"]) in rule["values"] if "In" in rule["operator"] else rule["key"] in LABELS
        return found == (rule["operator"] in ("In", "Exists"))

    labelled = selector.get("matchLabels", {}).items() <= LABELS.items()
    return labelled and all(map(holds, selector.get("matchExpressions", ())))


class KubernetesEngine:
    def __init__(self, containers: Containers, limits: Limits) -> None:
        self._limits = limits
        context = current_context(os.environ)
        self._api = ApiServer(context)
        self._namespace = containers.namespace or context.namespace
        namespace = f"namespaces/{quote(self._namespace, safe='')}"
        self._pods = f"/api/v1/{namespace}/pods"
        self._policies = f"/apis/networking.k8s.io/v1/{namespace}/networkpolicies"
        self._require_rights()
        self._require_isolation()
        self._create(containers.default_image, dryRun="All")

    def has_image(self, name: str) -> bool:
        return False

    def image(self, name: str) -> ContainerImage:
        return ContainerImage(name)

    def start(self, image: ContainerImage, volume: Volume | None) -> "_Pod":
        self._require_isolation()
        name = self._create(image.name)["metadata"]["name"]
        try:
            return _Pod(name, self._await_start(name), self._exec(name), self._delete)
        except BaseException:
            self._delete(name)
            raise

    def sweep(self) -> None:
        for pod in self._api.call("GET", self._pods, labelSelector=_SELECTOR)["items"]:
            phase, age = pod["status"]["phase"], _age(pod)
            # A worker may still be reading why a new pod failed.
            if age > (2 * START_SECONDS if phase == "Pending" else CALL_SECONDS) and phase != "Running":
                self._delete(pod["metadata"]["name"])

    def close(self) -> None:
        """No connection is kept."""

    def _require_rights(self) -> None:
        lacking = []
        for group, path, verb in RIGHTS:
            resource, _, part = path.partition("/")
            right = {"namespace": self._namespace, "group": group, "resource": resource, "subresource": part}
            review = {"spec": {"resourceAttributes": right | {"verb": verb}}}
            if not self._api.call("POST", _ACCESS_REVIEWS, review)["status"]["allowed"]:
                lacking.append(f"{verb} {path}")
        if lacking:
            raise EngineFailed(f"in the namespace {self._namespace}, you need the rights to: {', '.join(lacking)}")

    def _require_isolation(self) -> None:
        policies = self._api.call("GET", self._policies)
        if problem := isolation_problem(policies["items"]):
            raise EngineFailed(f"the namespace {self._namespace} cannot hold sandboxes: {problem}")

    def _create(self, image: str, **options: str) -> Any:
        return self._api.call("POST", self._pods, manifest(image, self._limits), **options)

    def _await_start(self, name: str) -> str:
        deadline = time.monotonic() + START_SECONDS
        while not (version := running_image(pod := self._api.call("GET", f"{self._pods}/{name}"))):
            cause, is_over = delay(pod)
            if is_over or time.monotonic() > deadline:
                raise EngineFailed(f"its pod did not start: {error_line(cause, 400)}")
            time.sleep(POLL_SECONDS)
        return version

    def _exec(self, name: str) -> WebSocket:
        query = {"container": "sandbox", "command": runner_command(), "stdin": True, "stdout": True, "stderr": True}
        return self._api.open_socket(f"{self._pods}/{name}/exec", query, "v4.channel.k8s.io")

    def _delete(self, name: str) -> None:
        """If the cluster cannot be reached, the pod ends by itself."""
        with suppress(EngineFailed):
            self._api.call("DELETE", f"{self._pods}/{name}")


class _Pod:
    """The first byte of a message is the number of its stream."""

    def __init__(self, name: str, version: str, websocket: WebSocket, delete: Callable[[str], None]) -> None:
        self.container, self.version = name, version
        self.beat_seconds: float | None = SILENCE_SECONDS / 12
        self._websocket = websocket
        self._delete = delete

    def read(self) -> Iterator[tuple[int, bytes]]:
        with suppress(OSError, WebSocketException):
            while isinstance(message := self._websocket.recv(), bytes) and message:
                yield message[0], message[1:]

    def write(self, content: bytes) -> None:
        try:
            for start in range(0, len(content), MESSAGE_BYTES):
                self._websocket.send_binary(b"\0" + content[start : start + MESSAGE_BYTES])
        except WebSocketException as error:
            raise ConnectionResetError from error

    def remove(self) -> None:
        self._delete(self.container)
        with suppress(OSError):
            self._websocket.abort()


def _age(pod: Object) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])).total_seconds()
