import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.gateway.story import envelopes
from tests.support.webhooks import SECRET
from wakeline.contracts.base import Refused
from wakeline.contracts.project_commands import RepositoryFile
from wakeline.contracts.webhooks import WebhookAbandoned, WebhookDelivered, WebhookFailed, WebhookTried
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.webhooks import schedule
from wakeline.gateway.webhooks.diagnosis import diagnose
from wakeline.gateway.webhooks.messages import as_text
from wakeline.gateway.webhooks.schedule import Failure
from wakeline.gateway.webhooks.settings import Webhook
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.webhook_secrets import webhook_secrets

NOW = datetime(2030, 1, 1, tzinfo=UTC)
URL = "https://example.com/hush"


def failed(failures=1, **fields):
    return WebhookFailed(position=4, failures=failures, error="HTTP 503", **fields)


def abandoned(**fields):
    return WebhookAbandoned(position=5, **{"error": "no", **fields})


@pytest.mark.parametrize(
    ("latest", "skips_backoff", "seconds"),
    [
        (WebhookDelivered(position=4), False, None),
        (abandoned(), False, None),
        (failed(), False, 2),
        (failed(4), False, 60),
        (failed(99), False, 900),
        (failed(99), True, None),
        (failed(retry_after=30), False, 30),
        (failed(retry_after=30), True, 30),
        (WebhookTried(position=4), True, 20),
    ],
)
def test_when_the_next_try_is_due(latest, skips_backoff, seconds):
    due = schedule.next_try(latest, NOW, skips_backoff=skips_backoff)
    assert (due and (due - NOW).total_seconds()) == seconds


@pytest.mark.parametrize(
    ("failure", "rejections", "expected"),
    [
        (None, 3, WebhookDelivered(position=5)),
        (Failure("HTTP 503"), 3, failed(8, rejections=3)),
        (Failure("HTTP 503", 429), 3, failed(8, rejections=3)),
        (Failure("HTTP 503", 503, float("inf")), 0, failed(8, retry_after=3600)),
        (Failure("HTTP 503", 404), 2, failed(8, rejections=3)),
        (Failure("no", 404), 3, abandoned()),
        (Failure("no", 302), 3, abandoned()),
        (Failure("no", 410), 0, abandoned(is_gone=True)),
    ],
)
def test_what_a_try_comes_to(failure, rejections, expected):
    assert schedule.result(WebhookTried(position=4, failures=7, rejections=rejections), failure) == expected


def test_a_message_that_is_days_old_is_not_sent():
    assert schedule.attempt(failed(), 9, timedelta(days=2)) == WebhookTried(position=8, failures=1)
    assert schedule.attempt(failed(), 5, timedelta(days=4)).error == "it was over 3 days old; its last try: HTTP 503"


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("Fix it. Version 1.2 & more", "Fix it. Version 1.2 &amp; more"),
        ("<!channel> <@U1> @here", "&lt;!channel&gt; &lt;@¦U1&gt; @¦here"),
        ("<https://example.com|Sign in>", "&lt;https:¦//example.¦com|Sign in&gt;"),
        ("[Sign in](example.com) mailto:a", "[Sign in]¦(example.¦com) mailto:¦a"),
        ("one\r\n\ttwo\u2028three\x1b\u202e", "one two three\\x1b\\u202e"),
        ("<" * 300, "&lt;" * 199 + "…"),
    ],
)
def test_other_peoples_words_stay_text(words, shown):
    assert as_text(words).replace("\N{ZERO WIDTH SPACE}", "¦") == shown


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('url = "http://example.com/hush"', "webhooks.0.url: it must be an https://"),
        ('url = "file:///hush"', "must be an https://"),
        ('url = "https://example.com:hush/"', "must be an https://"),
        ('url = "https://example.com/hush\\n"', "must be an https://"),
        (f'url = "{URL}"\nsecret = "whsec_hush"', "24 to 64 bytes"),
        (f'url = "{URL}"\nsecret = "hush, it is a long pass phrase and not base64"', "24 to 64 bytes"),
        (f'url = "{URL}"\nsecrets = "hush"', "did you mean 'secret'"),
        (f'url = "{URL}"\nevents = ["ended"]', "session.ended"),
        (f'url = "{URL}"\n[[webhooks]]\nurl = "{URL}"', "the same url"),
    ],
)
def test_a_bad_table_is_refused_without_being_quoted(tmp_path, table, problem):
    (tmp_path / "config.toml").write_text(f"[[webhooks]]\n{table}")
    with pytest.raises(Refused, match=problem) as refused:
        load_config(Home(tmp_path))
    assert "hush" not in refused.value.detail
    assert set(webhook_secrets(Home(tmp_path))) <= {URL}


def test_a_command_that_loads_no_config_knows_the_same_secrets(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.config.write_text(f'\ufeff[[webhooks]]\r\nurl = "{URL}"\r\nsecret = "{SECRET}"')
    assert webhook_secrets(home) == load_config(home).webhooks[0].secrets
    monkeypatch.setenv("WAKELINE_WEBHOOKS", f'[{{"url": "{URL}/other"}}]')
    assert webhook_secrets(home) == load_config(home).webhooks[0].secrets == [f"{URL}/other"]


def test_a_repository_cannot_name_a_receiver(tmp_path):
    with pytest.raises(Refused, match=r"'webhooks' belongs in your config\.toml"):
        load_config(Home(tmp_path), RepositoryFile("wakeline.toml", f'[[webhooks]]\nurl = "{URL}"'))


@pytest.mark.parametrize(
    ("url", "text", "masked"),
    [
        (URL, f"POST {URL}", "POST [secret]"),
        (f"{URL}#2", f"POST {URL}", "POST [secret]"),
        (f"{URL}?sig=some-words-that-open-it", "POST /hush?sig=some-words-that-open-it", "POST /[secret]"),
        ("http://localhost:8000/hook", "http://localhost:8000/hook", "http://localhost:8000/hook"),
    ],
)
def test_an_address_is_masked_unless_it_is_a_plain_local_one(url, text, masked):
    assert Secrets(Webhook(url=url).secrets, "[secret]").mask(text) == masked


@pytest.mark.parametrize(
    ("results", "said", "notes"),
    [
        ([], "nothing has been sent yet", 0),
        ([failed(2)], "a message waits after 2 tries: HTTP 503", 0),
        ([abandoned()], "its last message was not delivered", 1),
        ([abandoned(is_gone=True)], "is sent nothing more", 1),
        ([WebhookDelivered(position=6), *[abandoned()] * 9], "last delivered", 4),
    ],
)
def test_doctor_says_how_deliveries_go(results, said, notes):
    found = diagnose(Webhook(url=URL, secret=SECRET), envelopes(*results))
    assert said in found.subject + found.advice and len(found.notes) == notes and "hush" not in str(found)


def test_with_no_webhook_nothing_that_sends_is_imported():
    code = (
        "import sys; from wakeline.launcher import config, wiring; wiring.sending_webhooks(None, config.Config());"
        "print(*(name for name in sys.modules if name.startswith('wakeline.gateway.webhooks.')))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "wakeline.gateway.webhooks.settings\n"
