import uuid

import pytest

from tests.engines import images, workers
from tests.engines.node import Node
from tests.services.workspace.sandboxes.every_kind import EveryKind
from tests.support.crew import Crew
from tests.support.waiting import until
from wakeline.contracts.settings import Containers, Limits
from wakeline.services.workspace.containers import kubernetes_engine
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem

RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list", "delete"]},
    {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create", "get"]},
    {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": ["list"]},
]
DENY_ALL = {"podSelector": {"matchLabels": kubernetes_engine.LABELS}, "policyTypes": ["Ingress", "Egress"]}


class Namespace:
    """It enforces the `restricted` level of Pod Security."""

    def __init__(self, api):
        self.name, self._api = f"test-{uuid.uuid4().hex[:8]}", api
        metadata = {"name": self.name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        api.request("POST", "/api/v1/namespaces", {"metadata": metadata}).raise_for_status()
        self.create("api/v1", "serviceaccounts", "default")

    def create(self, group, kind, name, **fields):
        path = f"/{group}/namespaces/{self.name}/{kind}"
        self._api.request("POST", path, {"metadata": {"name": name}, **fields}).raise_for_status()

    def admit_worker(self):
        group = "apis/rbac.authorization.k8s.io/v1"
        self.create(group, "roles", "worker", rules=RULES)
        role, user = {"kind": "Role", "name": "worker"}, {"kind": "User", "name": "worker"}
        self.create(group, "rolebindings", "worker", roleRef=role, subjects=[user])
        until(lambda: "rights" not in (problem() or ""))

    def add_policy(self, name, spec):
        self.create("apis/networking.k8s.io/v1", "networkpolicies", name, spec=spec)


def problem():
    return sandbox_problem(Confinement("kubernetes", Limits(), Containers()))


@pytest.fixture
def namespace(api_server, monkeypatch):
    namespace = Namespace(api_server)
    monkeypatch.setenv("KUBECONFIG", str(api_server.kubeconfig("worker", namespace.name)))
    return namespace


@pytest.fixture
def node(api_server, engine, namespace):
    namespace.admit_worker()
    namespace.add_policy("deny-all", DENY_ALL)
    with Node(api_server, engine, namespace.name).running() as node:
        yield node


@pytest.fixture
async def bench(bench, node, base_image):
    bench.containers = Containers(default_image=base_image)
    yield bench
    await bench.stop()
    until(lambda: not node.pods())


class TestKubernetes(EveryKind):
    kind = "kubernetes"


def test_each_thing_that_a_cluster_lacks_is_named(namespace, monkeypatch, tmp_path):
    assert "you need the rights to: create pods, get pods" in problem()
    namespace.admit_worker()
    assert "no NetworkPolicy that denies" in problem()
    namespace.add_policy("deny-all", DENY_ALL)
    assert problem() is None

    with monkeypatch.context() as patch:
        patch.setattr(kubernetes_engine, "NOBODY", 0)
        assert 'violates PodSecurity "restricted' in problem()
    namespace.add_policy("open", {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]})
    assert "its NetworkPolicy open gives sandboxes a network" in problem()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    assert "no cluster is configured" in problem()


def test_a_pod_ends_when_its_worker_is_killed_and_is_then_swept(node, base_image, tmp_path, monkeypatch):
    def phases():
        return [pod["status"]["phase"] for pod in node.pods()]

    monkeypatch.setattr(kubernetes_engine, "_age", lambda _: 3600)
    engine = kubernetes_engine.KubernetesEngine(Containers(), Limits())
    with workers.killed_afterwards(tmp_path, "kubernetes", base_image):
        engine.sweep()
        assert phases() == ["Running"]
    until(lambda: phases() == ["Succeeded"])
    engine.sweep()
    until(lambda: not phases())


def test_an_image_with_no_tools_is_refused_before_any_model_is_asked(world, node, engine):
    image = images.import_image(engine, "wakeline-test-bare", images.shell_tools())
    world.project({"wakeline.toml": f'image = "{image}"\n'})
    result = world.run(Crew({}), "--test", "true", "--sandbox", "kubernetes")
    assert (result.code, world.model.requests) == (2, [])
    assert "it has no git. A sandbox needs" in " ".join(result.stderr.split())
