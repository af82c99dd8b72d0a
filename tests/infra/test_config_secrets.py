import pytest

from tests.support.dummies import github_token
from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.config import Config, RepositoryFile, load_config
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import secrets_of, users_secrets, with_secrets

KEY = "a-models-key-17"
THEIRS = f"""
test = "DB=pg://app:blue-otter-17@db run"
[env]
CI = "1"
SECRET_KEY = "only for the tests"
[services.db]
start = "serve"
env = {{ UPSTREAM = "{github_token()}" }}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path))
    return Home.from_environment()


@pytest.mark.parametrize("send", [str, Secrets().mask])
def test_the_secrets_in_a_config_are_not_recorded_and_a_sandbox_gets_them_back(home, send):
    commands = load_config(home, RepositoryFile("wakeline.toml", send(THEIRS))).commands(None)
    repository = Repository.model_construct(root="/elsewhere", folder="", pack="sent")
    passed = with_secrets(home, Config().confinement()).secrets_for(repository, lambda _: THEIRS.encode())

    assert not any(secret in commands.model_dump_json() for secret in ("otter", "only for", github_token()))
    assert passed.problem(commands) is None
    assert passed.unmasked(commands.test) == "DB=pg://app:blue-otter-17@db run"
    assert passed.environ(commands.env) == {"CI": "1", "SECRET_KEY": "only for the tests"}
    assert passed.environ(commands.services["db"].env) == {"UPSTREAM": github_token()}
    assert "pass_env" in secrets_of(Config()).problem(commands)


def test_a_passed_variable_is_masked_unless_it_is_a_common_word(monkeypatch):
    given = {"DB_PASS": "marlin", "PGPASSWORD": "postgres", "NODE_ENV": "development", "DB": "pg://a:blue-otter-17@h"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    passed, secrets = secrets_of(Config(pass_env=tuple(given))), Secrets()
    passed.mask_in(secrets)

    assert passed.environ({"DB_PASS": "from the repository"}) == given
    assert secrets.mask("marlin postgres development blue-otter-17") == "[secret] postgres development [secret]"
    monkeypatch.setenv("DB_PASS", "another")
    assert secrets_of(Config(pass_env=tuple(given))).digest != passed.digest


@pytest.mark.parametrize(
    ("own", "theirs", "words"),
    [
        ("", 'pass_env = ["TWIN"]', "belongs in your config.toml"),
        ('pass_env = ["OPENAI_API_KEY"]', "", "names OPENAI_API_KEY, but no sandbox"),
        ('pass_env = ["TOGETHERAI_API_KEY"]', "", "no sandbox gets"),
        ('pass_env = ["AWS_SECRET_ACCESS_KEY"]', "", "no sandbox gets"),
        ('pass_env = ["WAKELINE_TOKEN"]', "", "no sandbox gets"),
        ('pass_env = ["TWIN"]', "", "TWIN, which holds the value of OPENAI_API_KEY"),
        ('pass_env = ["MINE"]\n[parameters."openai/a"]\napi_key_env = "MINE"', "", "no sandbox gets"),
        (f'env = {{ ANY = "{KEY}" }}', "", "holds the value of OPENAI_API_KEY"),
        ('pass_env = ["NOT_SET"]', "", "NOT_SET is not set"),
        (f'pass_env = ["A={KEY}"]', "", "only the name"),
    ],
)
def test_what_cannot_be_passed_is_refused_without_its_value(home, monkeypatch, own, theirs, words):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("TWIN", f"Bearer {KEY}")
    home.config.write_text(own)

    with pytest.raises(Refused, match=words) as refusal:
        secrets_of(load_config(home, RepositoryFile("wakeline.toml", theirs)))

    assert KEY not in refusal.value.detail


@pytest.mark.parametrize("command", ["DB=pg://app:blue-otter-17@db run", "run -pgreen-heron-23"])
def test_a_test_flag_with_a_password_is_refused_with_a_remedy(monkeypatch, command):
    monkeypatch.setenv("DB_PASS", "green-heron-23")

    with pytest.raises(Refused, match="pass_env"):
        Config().commands(command)


def test_ordinary_dummies_are_recorded_as_they_are_and_garble_no_code(monkeypatch):
    env = {"OPENAI_API_KEY": "not-needed", "SECRET_KEY": "test", "DB_PASSWORD": "test_password"}
    test = "DB=pg://app:test123@db SECRET_KEY=test1234 OPENAI_API_KEY=sk-test-123 run"
    monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
    config, secrets = Config(env=env), Secrets()
    secrets_of(config).mask_in(secrets)

    assert (config.commands(test).env, config.commands(test).test) == (env, test)
    assert secrets.mask("def test_password_reset():") == "def test_password_reset():"


def test_a_secret_in_an_agents_env_is_masked(home):
    (home.path / "config.toml").write_text('agents.a = {command = ["a"], env = {A_TOKEN = "blue-otter-17", B = "b"}}')
    users_secrets(home).mask_in(secrets := Secrets())

    assert secrets.mask("b blue-otter-17") == "b [secret]"


def test_two_passwords_of_one_place_are_never_mixed_up(home):
    text = 'test = "a pg://app:blue-otter-17@db"\nlint = "b pg://app:green-heron-23@db"\n'
    repository = Repository.model_construct(root="/elsewhere", folder="", pack="sent")
    passed = with_secrets(home, Config().confinement()).secrets_for(repository, lambda _: text.encode())
    read, sent = (load_config(home, RepositoryFile("wakeline.toml", each)) for each in (text, Secrets().mask(text)))

    assert passed.unmasked(read.commands(None).test) == read.test
    assert passed.unmasked(read.commands(None).lint) == read.lint
    assert "pass_env" in passed.problem(sent.commands(None))
