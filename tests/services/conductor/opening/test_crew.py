"""Who codes and who reviews, once outside agents are among the coders."""

import pytest

from tests.support.folding import Fold, started
from wakeline.contracts.base import Refused
from wakeline.contracts.worker import ChangeProfile, RunOptions, StartRequest
from wakeline.launcher.config import Config
from wakeline.services.conductor.opening.crew import USUAL_MODELS
from wakeline.services.conductor.opening.settings import change_profile, check_profile, for_continuation, for_start

SONNET, SOL = USUAL_MODELS["anthropic"], USUAL_MODELS["openai"]
OPUS, A, B = "anthropic/opus", "openai/a", "openai/b"
CONFIG = {
    "agents": {"mine": {"command": ["mine"]}},
    "profiles": {"few": {"tools": ["Read"]}, "big": {"model": OPUS}},
}


def start(models, **options):
    request = StartRequest(goal="Go", repo="/repo", **options)
    settings = for_start(request, Config(models=models, **CONFIG), is_check=False, clustered=False)
    check_profile(settings)
    return settings


def go_on(settings, config=CONFIG, **options):
    log = Fold()
    log.add(started().model_copy(update={"settings": settings}))
    return for_continuation(
        RunOptions(**options), Config(**config), log.session, is_planned=True, clustered=False
    ).models


@pytest.mark.parametrize(
    ("models", "options", "reviewers", "runs_on"),
    [
        ({}, {"coder": "claude"}, {"claude": SONNET}, SONNET),
        ({}, {"coder": "claude", "model": A}, {"claude": A}, SONNET),
        ({}, {"coder": "claude", "model": OPUS}, {"claude": OPUS}, OPUS),
        ({"coders": [OPUS, A]}, {"coder": "claude"}, {"claude": A}, OPUS),
        ({"coders": [A, B]}, {"coder": "codex"}, {"codex": B}, A),
        ({"default": A}, {"coder": "mine"}, {"mine": A}, None),
        ({"coders": ["claude", "codex"]}, {}, {"claude": SOL, "codex": SONNET}, SONNET),
        ({"default": A, "coders": ["mine", B]}, {}, {"mine": B, B: A}, None),
        ({"coders": [A, B]}, {"coder": A}, {A: B}, None),
    ],
)
def test_a_model_reviews_and_it_is_another_providers_where_there_is_one(models, options, reviewers, runs_on):
    chosen = start(models, **options).models

    assert {coder: chosen.reviewer_of(coder) for coder in chosen.coders} == reviewers
    assert next((agent.model for agent in chosen.agents.values()), None) == runs_on
    assert set(chosen.in_use) >= {*reviewers.values(), runs_on} - {None}
    assert not set(chosen.in_use) & chosen.agents.keys()
    assert all(chosen.successor(reviewer, "reviewer") == reviewer for reviewer in reviewers.values())


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        ({"default": A}, {"coder": "clod"}, "there is no agent 'clod'; there are claude, codex, mine"),
        ({}, {"coder": "mine"}, "no model is configured to plan and to review the work of mine"),
        ({}, {"model": "claude"}, "use --coder claude"),
        ({"default": A, "planner": "codex"}, {}, "codex is an agent, which can only code"),
        ({}, {"coder": "claude", "edit_mode": "whole"}, "cannot use the whole edit mode"),
        ({}, {"coder": "claude", "profile": "few"}, "limits a coder's tools"),
    ],
)
def test_a_crew_that_cannot_work_is_refused(models, options, words):
    with pytest.raises(Refused, match=words):
        start(models, **options)


def test_the_coder_flag_holds_until_another_takes_its_place():
    settings = start({"coders": [A, B]}, coder="mine")
    profile = ChangeProfile(worker="w", session_id="s", profile="big", by="ann")

    assert go_on(settings) == settings.models
    assert go_on(settings, model=OPUS).coders == ("mine",)
    assert change_profile(profile, Config(**CONFIG), settings).models.coders == ("mine",)
    assert settings.models.coder_after("mine") == settings.models.successor("mine", "coder") == "mine"
    other = go_on(settings, config={}, coder="claude")
    assert (other.coder_in_place_of("mine"), other.reviewer_of("claude")) == ("claude", A)
    assert other.successor("gone/model", "coder") == A, "an agent cannot take up a model's conversation"


def test_an_agent_is_as_todays_config_defines_it():
    settings = start({"coders": ["claude", "mine"]})

    changed = {"agents": CONFIG["agents"] | {"claude": {"model": OPUS}}}
    assert go_on(settings, changed).agents["claude"].model == OPUS
    with pytest.raises(Refused, match=r"\[agents.mine\], which the config no longer has"):
        go_on(settings, config={})
