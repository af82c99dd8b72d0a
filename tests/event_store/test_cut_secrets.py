"""A secret in every way that Wakeline cuts text: one that is known at the time, and one that is purged later."""

import json

import pytest

from wakeline.contracts.bases import ObjectPage, StoredObject
from wakeline.contracts.cuts import error_line, first_words, last_words
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.session import MessageSent
from wakeline.event_store.cut_secrets import SecretParts
from wakeline.event_store.integrity import spellings
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import from_atif
from wakeline.services.kit.failures import SAVED, clip_output, with_note
from wakeline.services.kit.models.failures import words_of
from wakeline.services.kit.text import clip, one_line
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.snapshots.long_lines import with_short_lines
from wakeline.services.workspace.tools import text_files

TOKEN = "Zq7Rk2Vw9XbT4mN8cJ3hF6dL0sYp5GaE"
PHRASE = 'correct "horse" bättery stapled'
COMMIT = "3f9a1c07be52d8e46a0b7c19f2d35e88c4a6b701"

MARKED = {
    "clip": lambda text: clip(text, 900),
    "a clipped quotation": lambda text: clip(f"> {text}", 900),
    "a clip on one line": lambda text: one_line(clip(text, 900), 2000),
    "a command's output": lambda text: clip_output(text, 2000),
    "output with a saved file": lambda text: with_note(clip_output(text, 2000), f"{SAVED}/tmp/a.log (whole).]"),
    "output that a sandbox dropped": lambda text: output.text_of(
        output.Output(text.encode()[:900], 5, text.encode()[-900:]), Secrets()
    ),
    "one line": lambda text: one_line(text, 300),
    "an error": lambda text: error_line(text, 300),
    "a line that is read": lambda text: text_files.shortened(text, 300),
    "an excerpt": lambda text: text_files.excerpt(text, 1500),
    "a diff's long line": lambda text: with_short_lines(f" {text * 3}", is_judged=False),
    "an import": lambda text: from_atif.clip(text, 900),
}
UNMARKED = {
    "a start": lambda text: text[:300],
    "an end": lambda text: output.last_bytes(text, 300),
    "a middle": lambda text: one_line(text[-1000:], 25),
    "a line from a column": lambda text: text_files.numbered([text], column=300),
}


def texts_with(secret):
    """The secret again and again, so that each cut falls at every place in it."""
    return ["~" * shift + f"{secret}~" * 130 + "~" * shift for shift in range(len(secret) + 1)]


def purged(text, secret):
    secrets = spellings(secret)
    return SecretParts(secrets.values).erased_from_text(secrets.mask_known(text).encode()).decode()


def has_part(text, secret, size):
    return any(secret[at : at + size] in text for at in range(len(secret) - size + 1))


@pytest.mark.parametrize("cut", MARKED.values(), ids=MARKED)
@pytest.mark.parametrize("secret", [TOKEN, PHRASE])
def test_a_purge_leaves_under_four_bytes_beside_a_mark_in_an_event_or_in_json(cut, secret):
    for text in map(cut, texts_with(secret)):
        assert not has_part(purged(text, secret), secret, 4)
        assert not has_part(json.loads(purged(json.dumps(text, ensure_ascii=False), secret)), secret, 4)


@pytest.mark.parametrize("cut", UNMARKED.values(), ids=UNMARKED)
def test_a_purge_leaves_under_twelve_bytes_of_a_token_at_a_cut_with_no_mark(cut):
    texts = list(map(cut, texts_with(TOKEN)))

    assert any(has_part(text.replace(TOKEN, ""), TOKEN, 12) for text in texts)
    assert not any(has_part(purged(text, TOKEN), TOKEN, 12) for text in texts)


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        (f"https://me:{TOKEN}@github.com/acme/widgets.git", "cloned https://github.com/acme/widgets.git"),
        (f"PAYMENT_SERVICE_TOKEN={TOKEN}", "set PAYMENT_SERVICE_TOKEN= first"),
        (f"https://example.com/{COMMIT}.zip?token={TOKEN}", COMMIT),
        (f"{TOKEN}{'0' * 20}", "0" * 30),
        (PHRASE, "the correct answer is stapled to it"),
        (TOKEN, f"{TOKEN[:3]}… and {TOKEN[:11]}"),
    ],
)
def test_a_purge_leaves_the_ordinary_text_that_a_secret_shares(secret, text):
    assert purged(text, secret) == text


def test_a_purge_leaves_an_escape_whole():
    assert json.loads(purged(json.dumps(f"\n{TOKEN[:20]}"), f"n{TOKEN}")) == "\n" + "*" * 20


async def test_a_purge_erases_parts_from_events_and_stored_text_but_not_from_a_file_that_was_never_cut(log):
    text = f"A token starts with {TOKEN[:6]}… or {TOKEN[:16]}."
    output_blob, file = await log.put_text(text), await log.put(f"# {text}".encode())
    await log.put(ObjectPage(objects=[StoredObject(kind="blob", path="a", content=file)]).model_dump_json().encode())
    await log.append("s", "test", [MessageSent(text=text, by="me")])

    await log.ask(Purge(secret=TOKEN, by="me"))

    (said,) = await log.history("s")
    assert said.event.text == await log.get_text(output_blob) == f"A token starts with ******… or {'*' * 16}."
    assert await log.get_text(file) == f"# {text}"
    assert (await log.ask(Verify())).fault is None


@pytest.mark.parametrize("cut", [first_words, last_words, lambda text, _: words_of(ValueError(text))])
@pytest.mark.parametrize(("secret", "longest"), [(TOKEN, 3), (PHRASE, len("correct "))])
def test_a_known_secret_is_masked_after_a_cut_between_words(cut, secret, longest):
    for shift in range(len(secret) + 1):
        text = cut(f"{'~' * shift} {f'{secret} ' * 30}{'~' * shift}", 500)
        assert 450 < len(text) <= 500 and not has_part(Secrets([secret]).mask(text), secret, longest + 1)
