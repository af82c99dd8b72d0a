"""Which environment a folder gets."""

import base64
import hashlib

import pytest

from tests.services.workspace.local.python_environments import PYPROJECT, environment, install
from tests.support.repositories import make_repository, plant
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.dependencies import find_dependencies
from wakeline.services.workspace.local.folder_environments import EnvironmentSelector
from wakeline.services.workspace.local.user_checkout import UserCheckout


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "shop", {"pyproject.toml": PYPROJECT, "tools/a": "", "web/package.json": "{}"})


def selections(repo, **environ):
    clone = Clone(repo.parent / "cache", inspect_repository(repo, None))
    clone.prepare()
    checkout = UserCheckout.of(clone)
    environ = {"HOME": str(repo.parent), "PATH": "/usr/bin", **environ}
    return EnvironmentSelector(checkout, environ, find_dependencies(checkout), in_place=True).defaults


def mark(algorithm, repo):
    return base64.urlsafe_b64encode(hashlib.new(algorithm, bytes(repo)).digest()).decode()[:8]


@pytest.mark.parametrize(
    ("found", "chosen"),
    [
        ({"shop/my-python": ""}, "shop/my-python"),
        ({"shop/tools/env": "pytest"}, "shop/tools/env"),
        ({"shop/.direnv/python-3.12": ""}, "shop/.direnv/python-3.12"),
        ({"shop/.venv": "tox", "shop/.nox/tests-3-12": "pytest shop"}, "shop/.nox/tests-3-12"),
        ({"shop/.venv": "pytest", "shop/.tox/py312": "pytest shop", "active": "pytest"}, "shop/.venv"),
        ({"shop/.venv": "", "active": "pytest"}, "active"),
        ({"shop/.tox/.pkg": "", "shop/.tox/lint": "pytest shop"}, None),
        ({f"shop/.tox/{name}": "pytest shop" for name in ("py39", "py312", "py313-min", "docs")}, "shop/.tox/py312"),
        ({".cache/pypoetry/virtualenvs/shop-{sha256}-py3.12": "", "active": ""}, ".cache/pypoetry"),
        ({".cache/pypoetry/virtualenvs/shop-0therHsh-py3.12": "pytest shop"}, None),
        ({".local/share/pdm/venvs/shop-{md5}-3.12": ""}, ".local/share/pdm"),
        ({".local/share/hatch/env/virtual/shop/{sha256}/hatch-test.py3.12": "pytest"}, ".local/share/hatch"),
        ({".local/share/hatch/env/virtual/shop/{sha256}/shop-build": ""}, None),
    ],
)
def test_the_environment_that_has_the_runner_and_the_project_is_chosen(repo, tmp_path, found, chosen):
    for place, installed in found.items():
        environment(tmp_path / place.format(sha256=mark("sha256", repo), md5=mark("md5", repo)), *installed.split())
    made = selections(repo, VIRTUAL_ENV=str(tmp_path / "active"))
    python = made[""].python
    assert made["web"].python == python
    assert python.prefix.is_relative_to(tmp_path / chosen) if chosen else python is None


@pytest.mark.parametrize(
    ("place", "files", "why"),
    [
        ("miniforge3/envs/dev", {"shop/environment.yml": "\ufeffname: dev\r\n"}, "environment.yml names it"),
        ("shop/.pixi/envs/default", {}, "it is in the checkout"),
        ("conda/active", {}, "it is active"),
    ],
)
def test_a_conda_environment_is_found(repo, tmp_path, place, files, why):
    prefix = environment(tmp_path / place, "pytest", conda=True)
    plant(tmp_path, files)
    active = environment(tmp_path / "base", conda=True) if "active" not in place else prefix
    activation = selections(repo, CONDA_PREFIX=str(active))[""].activation
    assert (activation.programs[0], activation.variables) == (prefix / "bin", {"CONDA_PREFIX": str(prefix)})
    assert f": {why}, and it has pytest." in activation.notes[0]


def test_an_environment_is_known_by_the_project_that_it_names_or_has_installed(repo, tmp_path):
    pipenvs = environment(tmp_path / ".local/share/virtualenvs/shop-Qel_FT18")
    plant(pipenvs, {".project": str(repo)})
    assert selections(repo)[""].python.prefix == pipenvs

    own = environment(tmp_path / ".virtualenvs/work", "pytest")
    install(own, {}, {"url": repo.as_uri(), "dir_info": {"editable": True}})
    assert selections(repo)[""].activation.notes[0].startswith("Python is from ~/.virtualenvs/work: this checkout is")


NODES = [f".nvm/versions/node/v{version}" for version in ("18.9.0", "18.10.1", "180.0.0", "20.1.0")]
OTHERS = [".pyenv/versions/3.12.1", ".rbenv/versions/3.3.0", ".asdf/installs/nodejs/16.1.0"]


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"web/.nvmrc": "\ufeffv18\r\n", ".nvmrc": "20"}, NODES[1]),
        ({".nvmrc": "lts/*", "../.nvm/alias/lts/*": "lts/iron", "../.nvm/alias/lts/iron": "v20.1.0"}, NODES[3]),
        ({"../.python-version": "3.12\n3.11\n"}, OTHERS[0]),
        ({"../.tool-versions": "nodejs 16.1.0"}, None),
        ({".ruby-version": "ruby-3.3.0"}, OTHERS[1]),
        ({".tool-versions": "# pins\nnodejs 16.1.0\n"}, OTHERS[2]),
        ({"mise.toml": 'tools.node = "18"', "mise.local.toml": 'tools.node = [{version = "20"}]'}, NODES[3]),
        ({".nvmrc": "22", ".python-version": "../../.nvm", "mise.toml": "tools = ["}, None),
    ],
)
def test_a_pinned_version_goes_first_on_path_if_it_is_installed(repo, tmp_path, files, chosen):
    plant(tmp_path, {f"{place}/bin/program": "" for place in (*NODES, *OTHERS)})
    plant(repo, files)
    found = selections(repo, PATH=f"{tmp_path}/.pyenv/shims:/usr/bin")
    assert found["web"].activation.programs == ((tmp_path / chosen / "bin",) if chosen else ())


def test_the_bases_files_are_looked_up_by_folder_and_by_name(tmp_path):
    checkout = UserCheckout(None, tmp_path, ["a0", "a/z/go.mod", "a-b/go.mod", "a/b", "a.txt", "ago.mod"])
    assert checkout.under("a") == ["a/b", "a/z/go.mod"] and len(checkout.under("")) == 6
    assert checkout.named("go.mod", "b") == ["a/z/go.mod", "a-b/go.mod", "a/b"]
