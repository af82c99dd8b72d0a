import json
import time

import pytest
import yaml

from wakeline.services.workspace.containers.engine import EngineFailed
from wakeline.services.workspace.containers.kubeconfig import current_context

CLUSTER = {"server": "https://cluster.example/prefix/", "insecure-skip-tls-verify": True}


def config(user, **fields):
    return {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": CLUSTER}],
        "users": [{"name": "u", "user": user}],
    } | fields


def context_of(folder, text):
    (folder / "config").write_bytes((text if isinstance(text, str) else yaml.dump(text)).encode())
    return current_context({"KUBECONFIG": str(folder / "config")})


def plugin(script, **fields):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]} | fields}


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"token": "abc\n"}, "Bearer abc"),
        ({"tokenFile": "token", "token": "stale"}, "Bearer from-file"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "abc"}}}, "Bearer abc"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        (plugin("""echo '{"status": {"token": "'$T'"}}'""", env=[{"name": "T", "value": "abc"}]), "Bearer abc"),
        (None, None),
    ],
)
def test_each_kind_of_user_signs_in_from_a_file_with_a_bom_and_crlf(tmp_path, user, header):
    (tmp_path / "token").write_text("from-file\r\n")
    context = context_of(tmp_path, "\ufeff" + yaml.dump(config(user)).replace("\n", "\r\n"))
    assert (context.server, context.namespace) == ("https://cluster.example/prefix", "default")
    assert context.sign_in().headers.get("Authorization") == header


def test_the_first_file_wins_and_a_path_is_relative_to_its_own_file(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/token").write_text("abc")
    first = {"users": None, "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "mine"}}]}
    (tmp_path / "first").write_text(yaml.dump(first))
    (tmp_path / "other/second").write_text(yaml.dump(config({"tokenFile": "token"})))
    files = ":".join(str(tmp_path / name) for name in ("absent", "first", "other/second"))

    context = current_context({"KUBECONFIG": files, "KUBERNETES_SERVICE_HOST": "not-this-one"})

    assert (context.namespace, context.sign_in().headers) == ("mine", {"Authorization": "Bearer abc"})


def test_a_plugin_is_told_of_the_cluster_and_says_when_its_token_expires(tmp_path):
    status = json.dumps({"status": {"token": "abc", "expirationTimestamp": "2020-01-01T00:00:00Z"}})
    user = plugin(f"""echo "$KUBERNETES_EXEC_INFO" >{tmp_path}/told; echo '{status}'""", provideClusterInfo=True)
    assert context_of(tmp_path, config(user)).sign_in().expires < time.time()
    assert json.loads((tmp_path / "told").read_text())["spec"] == {"interactive": False, "cluster": CLUSTER}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "there is no current-context in"),
        ("- a list", "no cluster is configured"),
        ('users: [{user: {token: "hidden-token}}', "line 1"),
        (config({}, users=[]), "there is no user named 'u'"),
        (config({}, clusters=[{"name": "c", "cluster": {}}]), "'server' is missing"),
        (config({"client-certificate": "absent.crt"}), "absent.crt"),
        (config({"token": "hidden-token\nmore"}), "a character that no token has"),
        (config(plugin("", command="absent-plugin", installHint="brew it")), "which is not installed; brew it"),
        (config(plugin("echo hidden-token; echo log in first >&2; exit 1")), "could not sign in: log in first"),
        (config(plugin("echo hidden-token")), "cannot be used"),
    ],
)
def test_a_fault_is_named_and_no_token_is_quoted(tmp_path, text, words):
    with pytest.raises(EngineFailed) as failure:
        context_of(tmp_path, text).sign_in()
    assert words in str(failure.value) and "hidden-token" not in str(failure.value)
