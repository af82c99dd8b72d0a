"""Events of supervision, with only the fields that a test cares about."""

from tests.gateway.story import created
from wakeline.contracts import conductor, coordination, guardian


def assigned(task_id, **more):
    place = {"attempt": 1, "model": "m", "workspace_id": "w", "tree": "0" * 40, "spec": created(task_id).spec}
    return conductor.TaskAssigned(task_id=task_id, **{"agent_id": f"{task_id}.coder", **place, **more})


def steered(name, kind, result=None, seconds=None):
    which = {"task_id": "T1", "steering_id": name, "kind": kind, "level": "nudge"}
    issued = guardian.SteeringIssued(**which, text="Now.", by="me")
    if result is None:
        return [issued]
    return [issued, guardian.SteeringResolved(**which, result=result, steps=1, recovery_seconds=seconds)]


def discovered(name, disposition, **more):
    words = {"type": "bug", "title": "t", "description": ""}
    return coordination.DiscoveryMade(
        task_id="T1", discovery_id=name, agent_id="a", call_id="1", disposition=disposition, **words, **more
    )
