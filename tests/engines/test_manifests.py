"""infra/kubernetes on a real API server. No controller runs there, so the test makes each Deployment's pod itself."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.engines.daemons import program
from tests.support.cluster import CALL_MODELS, NAMES
from tests.support.waiting import until
from wakeline.contracts.settings import Limits
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem

MANIFESTS = Path(__file__).parents[2] / "infra/kubernetes"
SANDBOXES = "wakeline-sandboxes"


@pytest.fixture(scope="module")
def applied(api_server):
    kubectl = [program("kubectl"), "--kubeconfig", api_server.kubeconfig(), "--cache-dir", api_server.folder / "cache"]
    command = [*kubectl, "apply", "--kustomize", MANIFESTS, "--warnings-as-errors", "--output", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["items"]


def test_the_nine_pods_are_admitted_as_restricted_and_only_some_get_keys(api_server, applied):
    pods = {}
    for template in (each["spec"]["template"] for each in applied if each["kind"] == "Deployment"):
        pod = {"metadata": {"name": "pod"}, "spec": template["spec"]}
        admitted = api_server.request("POST", "/api/v1/namespaces/wakeline/pods?dryRun=All", pod)
        assert admitted.is_success, admitted.text
        pods[template["spec"]["containers"][0]["args"][1]] = admitted.json()["spec"]

    def having(text):
        return {name for name, pod in pods.items() if text in json.dumps(pod)}

    assert having("/readyz") == having("/healthz") == having('"config-') == set(NAMES)
    assert having('"models"') == set(CALL_MODELS)
    assert having("serviceAccountToken") == {"workspace"}
    assert "Secret" not in {each["kind"] for each in applied}


def test_the_workspaces_account_can_make_sandboxes(api_server, applied, monkeypatch):
    path = "/api/v1/namespaces/wakeline/serviceaccounts/workspace/token"
    token = api_server.request("POST", path, {"spec": {}}).raise_for_status().json()["status"]["token"]
    monkeypatch.setitem(api_server.tokens, "workspace", token)
    monkeypatch.setenv("KUBECONFIG", str(api_server.kubeconfig("workspace", "wakeline")))
    config = load_config(Home(MANIFESTS))

    assert config.sandbox == "kubernetes"
    until(lambda: sandbox_problem(Confinement(config.sandbox, Limits(), config.containers)) is None)
    at_home = config.containers.model_copy(update={"namespace": None})
    assert "you need the rights to: create pods" in sandbox_problem(Confinement(config.sandbox, Limits(), at_home))


@pytest.mark.parametrize(
    ("account", "verb", "resource", "namespace", "allowed"),
    [
        ("workspace", "delete", "pods", SANDBOXES, True),
        ("workspace", "patch", "pods", SANDBOXES, False),
        ("workspace", "get", "secrets", SANDBOXES, False),
        ("workspace", "delete", "networkpolicies.networking.k8s.io", SANDBOXES, False),
        ("workspace", "create", "rolebindings.rbac.authorization.k8s.io", SANDBOXES, False),
        ("workspace", "patch", "namespaces", SANDBOXES, False),
        ("workspace", "get", "secrets", "wakeline", False),
        ("workspace", "list", "pods", "", False),
        ("services", "create", "pods", SANDBOXES, False),
        ("services", "get", "secrets", "wakeline", False),
    ],
)
def test_no_account_may_do_more(api_server, applied, account, verb, resource, namespace, allowed):
    name, _, group = resource.partition(".")
    right = {"verb": verb, "resource": name, "group": group, "namespace": namespace}
    groups = ["system:authenticated", "system:serviceaccounts", "system:serviceaccounts:wakeline"]
    asked = {"user": f"system:serviceaccount:wakeline:{account}", "groups": groups, "resourceAttributes": right}
    review = api_server.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": asked})
    assert review.json()["status"]["allowed"] == allowed
