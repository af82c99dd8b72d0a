"""A sandbox's pod, and what Kubernetes' objects say about it. They are the API's own JSON. Nothing here does I/O."""

from collections.abc import Iterable, Mapping
from typing import Any

from wakeline.contracts.settings import Limits
from wakeline.services.workspace.containers.engine import NOBODY, OURS, python_command

Object = Mapping[str, Any]

LABELS = {"app.kubernetes.io/name": "wakeline-sandbox"}
SILENCE_SECONDS = 120
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "ImagePullBackOff", "CreateContainerConfigError")
# The runner is started by `exec`, because all that this process prints goes to the cluster's logs.
_KEEPER = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while signal.sigtimedwait([signal.SIGUSR1], {seconds}): pass"""


def manifest(image: str, limits: Limits) -> dict[str, Any]:
    """Within the `restricted` level of Pod Security."""
    container = {
        "name": "sandbox",
        "image": image,
        "command": python_command(_KEEPER.format(seconds=SILENCE_SECONDS)),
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
        "volumeMounts": [{"name": "work", "mountPath": str(OURS)}, {"name": "tmp", "mountPath": "/tmp"}],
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
    """Why it does not run, and whether waiting is of no use."""
    status, state = pod.get("status", {}), _status(pod).get("state", {})
    unmet = [each for each in status.get("conditions", ()) if each["status"] == "False" and each.get("message")]
    cause = state.get("terminated") or state.get("waiting") or next(iter(unmet), status)
    is_over = status.get("phase") in ("Failed", "Succeeded") or cause.get("reason") in _HOPELESS
    return cause.get("message") or cause.get("reason") or f"it is {status.get('phase', 'Pending')}", is_over


def isolation_problem(policies: Iterable[Object]) -> str | None:
    """Policies add up, so one that allows something undoes one that denies all."""
    ours = [policy for policy in policies if _selects(policy["spec"].get("podSelector", {}))]
    for policy in ours:
        if any(policy["spec"].get(way.lower()) for way in policy["spec"]["policyTypes"]):
            return f"its NetworkPolicy {policy['metadata']['name']} gives sandboxes a network; leave them out of it"
    if {way for policy in ours for way in policy["spec"]["policyTypes"]} != {"Ingress", "Egress"}:
        return "it has no NetworkPolicy that denies sandboxes all ingress and egress; docs/workspaces.md has one"
    return None


def _status(pod: Object) -> Object:
    return next((each for each in pod.get("status", {}).get("containerStatuses", ()) if each["name"] == "sandbox"), {})


def _selects(selector: Object) -> bool:
    def holds(rule: Object) -> bool:
        found = LABELS.get(rule["key"]) in rule["values"] if "In" in rule["operator"] else rule["key"] in LABELS
        return found == (rule["operator"] in ("In", "Exists"))

    labelled = selector.get("matchLabels", {}).items() <= LABELS.items()
    return labelled and all(map(holds, selector.get("matchExpressions", ())))
