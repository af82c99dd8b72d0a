import hashlib
import json
import subprocess
import sys

import pytest

from tests.support.repositories import plant
from wakeline.services.workspace.containers import kubernetes_engine
from wakeline.services.workspace.containers.provider import Forbidden, base_images, require_known_registry
from wakeline.services.workspace.inside.setup_changes import find_copy

DENY_ALL = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
NAME = "app.kubernetes.io/name"


def test_every_image_that_a_build_needs_is_found():
    dockerfile = (
        'ARG TAG="3.13"\r\nfrom --platform=linux/amd64 python:${TAG} AS Base\r\nADD --chown=1:1 a.tar /a\r\n'
        "FROM base\nARG TAG=other\nCOPY \\\n# why\n  --from=tools.example/uv /uv /\nCOPY --from=0 /a /a\n"
    )
    assert base_images(dockerfile) == ["python:3.13", "tools.example/uv"]


@pytest.mark.parametrize(
    "line",
    [
        "ADD https://files.example/a /a",
        'add ["http://files.example/a","/a"]',
        "AD\\\nD $PLACE /a",
        "ONBUILD ADD https://files.example/a /a",
        "FROM $UNKNOWN",
        'ADD ["a", "http://files.example/a","/a/"]',
        "ARG A=x\nARG A",
        "RUN echo \\\\",
        "# escape=`",
    ],
)
def test_a_build_cannot_have_the_engine_fetch_for_it(line):
    with pytest.raises(Forbidden):
        base_images(f"{line}\nFROM python\n")


@pytest.mark.parametrize("image", ["images.example/a", "localhost/a", "inner:5000/a/b"])
def test_a_repository_cannot_choose_a_registry(image):
    require_known_registry("team/python:3.13", [])
    require_known_registry(image, [image.partition("/")[0]])
    with pytest.raises(Forbidden, match=r"containers\.registries"):
        require_known_registry(image, [])


def test_only_a_copy_that_would_be_imported_counts_against_an_image(tmp_path):
    blobs = {"shop/cart.py": hashlib.sha1(b"blob 6\0x = 1\n").hexdigest()}
    note = json.dumps({"url": (tmp_path / "my src").as_uri(), "dir_info": {"editable": True}})
    for path in ("site/other/cart.py", "my src/shop/cart.py"):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text("x = 1\n")
    assert find_copy([f"{tmp_path}/site"], blobs) == ""

    (tmp_path / "site/other/direct_url.json").write_text(note)
    assert find_copy([f"{tmp_path}/site"], blobs) == f"{tmp_path}/my src/shop/cart.py"

    own = {"index.js": "require('./lib/a')", "lib/a.js": "a()\n" * 100}
    of_node = {path: hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest() for path, text in own.items()}
    plant(tmp_path / "global", {"other/index.js": own["index.js"], "npm/node_modules/shop/lib/a.js": own["lib/a.js"]})
    assert find_copy([f"{tmp_path}/global"], of_node) == ""
    plant(tmp_path / "global/@my/shop", own)
    assert find_copy([f"{tmp_path}/global"], of_node) == f"{tmp_path}/global/@my/shop/lib/a.js"


def opening(**selector):
    return {"podSelector": selector, "policyTypes": ["Egress"], "egress": [{}]}


@pytest.mark.parametrize(
    ("specs", "isolates"),
    [
        ([], False),
        ([DENY_ALL], True),
        ([DENY_ALL | {"policyTypes": ["Ingress"]}], False),
        ([DENY_ALL | {"podSelector": {"matchLabels": {NAME: "other"}}}], False),
        ([DENY_ALL, opening()], False),
        ([DENY_ALL, opening(matchLabels={NAME: "gateway"})], True),
        ([DENY_ALL, opening(matchExpressions=[{"key": NAME, "operator": "NotIn", "values": ["gateway"]}])], False),
        ([DENY_ALL, opening(matchExpressions=[{"key": NAME, "operator": "DoesNotExist"}])], True),
    ],
)
def test_sandboxes_must_be_denied_everything_and_allowed_nothing(specs, isolates):
    policies = [{"metadata": {"name": "p"}, "spec": spec} for spec in specs]
    assert (kubernetes_engine.isolation_problem(policies) is None) is isolates


def test_an_engines_client_is_imported_only_when_it_is_chosen():
    code = "import sys, wakeline.services.workspace.service; print({'docker', 'websocket'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
