from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline.event_store.secrets import Secrets, StreamMask


def test_secrets_are_known_by_their_variables_and_placeholders_are_not():
    environ = {
        "OPENAI_API_KEY": "sk-abc-12345",
        "AWS_SECRET_ACCESS_KEY": "wJalr/K7MDENG",
        "DATABASE_URL": "postgres://app:hunter2222@db/app",
        "PGPASSWORD_HINT": "not a secret",
        "DB_PASSWORD": "postgres",
        "SSH_KEY": "/keys/id_ed25519",
        "OTHER_API_KEY": "none",
        "MYSQL_PWD": "otter7",
        "DB_PASS": "my-secret-password",
    }

    known = set(Secrets.from_environment(environ).values)

    assert known == {"sk-abc-12345", "wJalr/K7MDENG", "hunter2222", "otter7", "my-secret-password"}


@pytest.mark.parametrize(
    "name",
    [
        "DB_PASS",
        "MYSQL_PWD",
        "PGPASSWORD",
        "SECRET_KEY_BASE",
        "npm_config__authToken",
        "SSHPASS",
        "TOKEN_FOR_CI",
        "dbPassword",
        "GH_PAT",
        "REDISCLI_AUTH",
        "GPG_PASSPHRASE",
        "API_KEY_2",
        "OPENAIAPIKEY",
        "AWS_ACCESS_KEY_ID",
        "PASSWORD1",
        "DB_CREDS",
        "STRIPEKEY",
        "DBPASSPROD",
        "ADMINPW",
    ],
)
def test_a_secrets_word_counts_anywhere_in_a_name(name):
    assert Secrets.from_environment({name: "blue-otter-17"}).mask("is blue-otter-17.") == "is [secret]."


@pytest.mark.parametrize(
    "setting",
    [
        "PWD=C:/work/app",
        "OLDPWD=C:/work",
        "PASSENGER_PORT=30003000",
        "KEYBOARD=us-international",
        "TOKENIZERS_PARALLELISM=false",
        "TOKENIZERS_HOME=some-folder",
        "DB_PASS=postgres",
        "DB_PASS=Password",
        "MYSQL_PWD=root",
        "DB_PASS=test_password",
        "HASH_KEY=sha256",
        "MAX_TOKENS=100000000",
        "GIT_ASKPASS=my-helper",
        "GIT_CONFIG_KEY_0=safe.directory",
        "GIT_AUTHOR_NAME=Ann-Marie",
        "PASSWORD_STORE_DIR=/srv/pass",
        "AUTH_USER=deploy-bot",
        "TOKEN_URL=https://auth.example.com/token",
        "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring",
        "MONKEY=see-and-do",
        "BYPASS=localhost:80",
        "SSH_AUTH_SOCK=/tmp/ssh-XXa1b2/agent.1",
    ],
)
def test_other_variables_and_common_words_are_left_alone(setting):
    assert Secrets.from_environment(dict([setting.split("=")])).values == ()


def test_a_key_that_starts_with_a_slash_is_no_path():
    assert Secrets.from_environment({"AWS_SECRET_ACCESS_KEY": "/x7Qp2Lm" * 5}).values


def test_a_secret_is_masked_at_any_depth():
    secrets = Secrets(["sk-abc-12345"])

    assert secrets.mask_data({"a": [{"sk-abc-12345": "x sk-abc-12345"}, 1]}) == {"a": [{"[secret]": "x [secret]"}, 1]}


@pytest.mark.parametrize(
    ("values", "pieces", "given_out"),
    [
        ([], ["a", "b"], ["a", "b"]),
        (["sk-123"], ["a sk-123 b"], ["a [secret] b"]),
        (["sk-123"], ["a s", "k-", "12", "3", " b"], ["a ", "", "", "[secret]", " b"]),
        (["sk-123"], ["sk-1", "x"], ["", "sk-1x"]),
        (["aab"], ["aa", "a", "b"], ["", "a", "[secret]"]),
        (["sk-1", "sk-123"], ["sk-1", "2", "x", "sk-123"], ["", "", "[secret]2x", "[secret]"]),
    ],
)
def test_a_stream_holds_back_what_may_become_a_secret(values, pieces, given_out):
    mask = StreamMask(Secrets(values))

    assert [mask.feed(piece) for piece in pieces] == given_out


# So few letters make secrets overlap each other, themselves and the mask.
letters = st.sampled_from("ab[t]")


@settings(deadline=None, derandomize=True, max_examples=500)
@given(st.lists(st.text(letters, min_size=1, max_size=5), min_size=1, max_size=3), st.data())
def test_a_stream_gives_out_only_the_start_of_the_masked_whole_however_it_is_cut(values, data):
    secrets = Secrets(values)
    text = "".join(data.draw(st.lists(st.sampled_from(values) | letters, max_size=12)))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    mask, given_out = StreamMask(secrets), ""

    for start, end in pairwise([0, *cuts, len(text)]):
        given_out += mask.feed(text[start:end])
        assert secrets.mask_known(text).startswith(given_out)

    assert given_out + mask.feed(".") == secrets.mask_known(f"{text}.")
