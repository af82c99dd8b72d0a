"""Which of a request, the config and the record decides each setting."""

from dataclasses import replace

import pytest

from tests.support.folding import DIGEST, Fold, started
from wakeline.contracts.base import Refused
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.settings import Models, Profile
from wakeline.contracts.worker import RunOptions, StartRequest
from wakeline.services.conductor.opening.settings import Defaults, for_continuation, for_start

CONFIG = {"models": {"default": "config"}, "profiles": {"own": {"model": "profile"}, "typo": {"tools": ["Bsah"]}}}


def start(options, config=None, *, clustered=False):
    defaults = Defaults(**CONFIG | (config or {}))
    return for_start(StartRequest(goal="Go", repo="/repo", **options), defaults, is_check=False, clustered=clustered)


def recorded(*, pack=None, **settings):
    event, log = started(**settings), Fold()
    log.add(event.model_copy(update={"repository": event.repository.model_copy(update={"pack": pack})}))
    return log.session


def go_on(session, **options):
    return for_continuation(RunOptions(**options), Defaults(**CONFIG), session, is_planned=True, clustered=False)


@pytest.mark.parametrize(
    ("options", "config", "clustered", "placed"),
    [
        ({}, {"sandbox": "docker", "label": "x"}, False, ("docker", None)),
        ({"sandbox": "none"}, {"sandbox": "remote"}, False, ("none", None)),
        ({"label": "gpu"}, {"label": "x"}, False, ("remote", "gpu")),
        ({}, {"label": "x"}, True, ("remote", "x")),
    ],
)
def test_a_label_or_a_cluster_makes_a_session_remote(options, config, clustered, placed):
    settings = start(options, config, clustered=clustered)

    assert (settings.sandbox, settings.label) == placed


@pytest.mark.parametrize(
    ("options", "clustered", "words"),
    [
        ({"sandbox": "none"}, True, "choose their own sandbox"),
        ({"sandbox": "local", "label": "gpu"}, False, "--label is for --sandbox remote"),
        ({"profile": "nope"}, False, "there are plan-and-act, coding, documenter, own, typo"),
        ({"profile": "typo"}, False, "coders have no tool 'Bsah'"),
    ],
)
def test_options_that_cannot_work_are_refused(options, clustered, words):
    with pytest.raises(Refused, match=words):
        start(options, clustered=clustered)


@pytest.mark.parametrize(
    ("settings", "cause", "options", "model"),
    [
        ({}, "gate", {}, "m"),
        ({}, "model", {}, "config"),
        ({"model_from_flag": True}, "model", {}, "m"),
        ({}, "gate", {"profile": "own"}, "profile"),
        ({}, "gate", {"profile": "own", "model": "flag"}, "flag"),
        ({}, "gate", {"profile": "coding"}, "m"),
        ({"profile": Profile(model="m")}, "gate", {"profile": "coding"}, "config"),
    ],
)
def test_a_session_keeps_its_model_unless_that_failed_or_another_is_asked_for(settings, cause, options, model):
    session = replace(recorded(**settings), suspension=SessionSuspended(cause=cause, reason=""))

    assert go_on(session, **options).models == Models(default=model)


def test_a_remote_session_stays_remote_and_only_a_sent_one_can_become_so():
    settings = go_on(recorded(pack=DIGEST, sandbox="remote", label="gpu"))

    assert (settings.sandbox, settings.label) == ("remote", "gpu")
    with pytest.raises(Refused, match="was not sent"):
        go_on(recorded(), sandbox="remote")
