import os
import re

import pytest
from typer.testing import CliRunner

from tests.gateway.story import repository
from wakeline.cli import app
from wakeline.contracts.base import Refused
from wakeline.contracts.settings import Limits, Models
from wakeline.launcher.config import load_config
from wakeline.services.conductor.opening.crew import ModelNames


def test_variables_beat_the_repository_which_beats_the_users_file(home, tmp_path, monkeypatch):
    home.config.write_text('test = "user"\nlint = "user"\nenv = {A = "1", B = "1"}\n[limits]\nreworks = 1\nreplans = 2')
    (tmp_path / "wakeline.toml").write_text('test = "repo"\nlint = ""\nenv = {B = "2"}')
    monkeypatch.setenv("WAKELINE_TEST", "variable")
    monkeypatch.setenv("WAKELINE_LIMITS__REWORKS", "5")

    config = load_config(home, repository(tmp_path))

    assert (config.test, config.lint, config.env) == ("variable", "", {"A": "1", "B": "2"})
    assert (config.limits.reworks, config.limits.replans) == (5, 2)


def test_one_model_from_a_flag_or_a_variable_serves_every_role(home, monkeypatch):
    with pytest.raises(Refused, match="no model is configured"):
        load_config(home).chosen_models(None)
    home.config.write_text('[models]\ncoders = ["a", "b"]\nplanner = "p"')
    assert load_config(home).chosen_models(None) == Models(default="a", coders=("a", "b"), planner="p")

    monkeypatch.setenv("WAKELINE_MODEL", "variable")

    assert load_config(home).chosen_models(None) == Models(default="variable")
    assert load_config(home).chosen_models("flag") == Models(default="flag")
    assert set(ModelNames.model_fields) == set(Models.model_fields) - {"agents", "reviewers"}


def test_a_bom_and_crlf_change_nothing(home):
    text = 'test = """a\nb"""\n[prices."openai/Big-4.1"]\ninput = 1\noutput = 2\n'
    home.config.write_text(text)
    clean = load_config(home)

    home.config.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert load_config(home) == clean
    assert clean.prices["openai/Big-4.1"].output == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[modles]", "unknown key 'modles'; did you mean 'models'?"),
        ("[limits]\nstep_per_task = 1", "did you mean 'steps_per_task'?"),
        ("[prices.m]\ninptu = 1\noutput = 1", "unknown key 'prices.m.inptu'; did you mean 'input'?"),
        ("[limits]\nparallel_tasks = 0", "limits.parallel_tasks"),
        ('sandbox = "none"', "--sandbox none"),
        ("test = ", "TOML"),
        ("\n# caf\udce9", "not UTF-8 (line 2)"),
        ('[limits]\nreworks = 1\ntest = "make"', "'test' is under [limits]; move it above"),
        ('[env]\nTZ = "UTC"\ntest = "make"', "'test' is under [env]; move it above"),
        ('quarantine = "test_a"', "quarantine: it must be a list"),
        ("[env]\nPORT = 80", "env.PORT: it must be text, in quotes"),
        ("[prices.m]\ninput = inf\noutput = 1", "prices.m.input: Input should be a finite number"),
        pytest.param("#" * 100_001, "at most 100,000 bytes", id="too large"),
    ],
)
def test_a_fault_in_the_config_is_named_with_its_file(home, text, cause):
    home.config.write_text(text, errors="surrogateescape")

    with pytest.raises(Refused) as refusal:
        load_config(home)

    assert cause in refusal.value.detail and str(home.config) in refusal.value.detail


def test_a_link_to_nothing_is_not_an_empty_config(home):
    home.config.unlink(missing_ok=True)
    home.config.symlink_to("moved.toml")

    with pytest.raises(Refused, match=r"moved\.toml, which does not exist"):
        load_config(home)


def test_padding_around_a_variable_is_dropped_and_a_blank_one_is_unset(home, monkeypatch):
    padded = {"WAKELINE_HOME": f" {home.path}\r", "WAKELINE_MODEL": " ", "OPENAI_API_KEY": "sk-a\r\n", "OTHER": " "}
    for name, value in padded.items():
        monkeypatch.setenv(name, value)

    assert str(home.config) in CliRunner().invoke(app, ["init"]).stdout
    assert [os.environ.get(name) for name in padded] == [str(home.path), None, "sk-a", " "]


@pytest.mark.parametrize(("name", "value"), [("SANDBOX", "none"), ("LIMITS__REWORK", "1"), ("MODELS__CODERS", "a,b")])
def test_a_bad_variable_is_refused(home, monkeypatch, name, value):
    monkeypatch.setenv(f"WAKELINE_{name}", value)

    with pytest.raises(Refused, match="WAKELINE_"):
        load_config(home)


@pytest.mark.parametrize("text", ['sandbox = "local"', '[models]\ndefault = "m"', "[limits]", "[prices]"])
def test_a_repository_may_set_only_commands(home, tmp_path, text):
    (tmp_path / "wakeline.toml").write_text(text)

    with pytest.raises(Refused, match="may set only test, lint, env"):
        load_config(home, repository(tmp_path))


def test_a_repository_cannot_link_its_file_to_one_of_the_users(home, tmp_path):
    home.config.write_text('env = {PRIVATE = "1"}')
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/wakeline.toml").symlink_to(home.config)

    with pytest.raises(Refused, match="leads out of the repository"):
        load_config(home, repository(tmp_path / "repo"))


def test_a_dotenv_file_is_never_loaded(home, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("WAKELINE_TEST=planted")
    monkeypatch.chdir(tmp_path)

    assert load_config(home, repository(tmp_path)).test is None


def test_init_writes_a_config_whose_comments_are_true_and_never_overwrites_one(home):
    assert CliRunner().invoke(app, ["init"]).exit_code == 0
    uncommented = re.sub(r'(?m)^# (?=\[|[\w"/-]+ = )', "", home.config.read_text())
    home.config.write_text(uncommented)

    assert "already exists" in CliRunner().invoke(app, ["init"]).stdout
    assert home.config.read_text() == uncommented
    assert load_config(home).limits == Limits()
    assert all(f"\n{name} = " in uncommented for name in Limits.model_fields)
