import pytest

from tests.support.repositories import plant
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.network.registries import Registries

MIRROR = "<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://m.test/a</url></mirror></mirrors>"


def told(tmp_path, files=None, **environ):
    plant(tmp_path, files or {})
    return Registries.find({"HOME": str(tmp_path), **environ}, tmp_path / "repo", Secrets(["well-known"])).text


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".npmrc", "\ufeff@a:registry=https://m.test/a\r\n//m.test/:_authToken=private\r\n"),
        ("repo/.npmrc", "registry = https://m.test/a\n_auth=private\n@a:registry=${private}"),
        (".yarnrc.yml", "npmRegistryServer: https://m.test/a\nnpmAuthToken: private"),
        (".config/pip/pip.conf", "[global]\nindex_url = https://me:private@m.test/a\nproxy = private"),
        (".config/uv/uv.toml", 'publish-url = "private"\n[[index]]\nurl = "https://private@m.test/a"'),
        (".config/go/env", "GOPROXY=https://me:private@m.test/a,direct\nGOFLAGS=private"),
        (".cargo/config.toml", '[registries.m]\nindex = "sparse+https://m.test/a"\ntoken = "private"'),
        (".bundle/config", 'BUNDLE_MIRROR__ALL: "https://m.test/a"\nBUNDLE_M__TEST: "me:private"'),
        (".m2/settings.xml", f"<settings><servers><password>private</password></servers>{MIRROR}</settings>"),
    ],
)
def test_a_sandbox_gets_the_address_of_a_registry_and_no_login(tmp_path, path, text):
    found = told(tmp_path, {path: text})

    assert "https://m.test/a" in found and "private" not in found


@pytest.mark.parametrize(
    ("given", "passed_on"),
    [
        ("https://me@corp.test:p/a,s'#@m.test/simple", "https://m.test/simple"),
        ("https://m.test/simple?token=private", "https://m.test/simple"),
        ("https://m.test/Zx81kQ0pLm27aBc9/simple", "https://m.test/hidden/simple"),
        ("https://m.test/well-known/simple", "https://m.test/[secret]/simple"),
        ("https://a.test,https://me:private@b.test|direct", "https://a.test,https://b.test|direct"),
        (
            "https://m.test/api/pypi/python-virtual-repository/@a",
            "https://m.test/api/pypi/python-virtual-repository/@a",
        ),
    ],
)
def test_an_address_loses_whatever_could_be_a_credential(tmp_path, given, passed_on):
    assert told(tmp_path, GOPROXY=given, UV_INDEX_M_PASSWORD="private").split("\n")[0] == f"GOPROXY={passed_on}"


def test_settings_that_cannot_be_read_are_passed_over(tmp_path):
    assert told(tmp_path, dict.fromkeys((".m2/settings.xml", ".pip/pip.conf", ".cargo/config"), "<[")) == told(
        tmp_path / "a"
    )
