import base64
import json
import string
import subprocess
import sys
import uuid

import pytest

from tests.support.dummies import armoured, github_token, jumble, key_lines
from wakeline.contracts.masks import MASKS
from wakeline.event_store.secrets import Secrets

mask = Secrets().mask
HEX = jumble(1, 64, "0123456789abcdef")
VIEWS = {
    "whole": lambda rows: "\n".join(rows),
    "crlf": lambda rows: "\r\n".join(rows),
    "head": lambda rows: "\n".join(rows[:7]),
    "tail": lambda rows: "\n".join(rows[-4:]),
    "middle": lambda rows: "\n".join(rows[6:9]),
    "no end": lambda rows: "\n".join(rows[6:-1]),
    "numbered": lambda rows: "\n".join(f"{number:6}\t{row}" for number, row in enumerate(rows)),
    "hit": lambda rows: f"keys/a-1.pem:7:{rows[7]}\nkeys/a-1.pem-8-{rows[8]}",
    "added": lambda rows: "".join(f"+{row}\n" for row in rows),
    "hunk": lambda rows: f"@@ -7,3 +7,3 @@ {rows[6]}\n {rows[7]}\n-{rows[8]}\n+{rows[9]}\n",
    "word diff": lambda rows: "".join(f"[-{row}-]\n" for row in rows) + "".join(f"{{+{row}+}}\n" for row in rows),
    "blame": lambda rows: "".join(f"^bd40d15 (Ann 2024-01-02 12:36:40 +0000 27) {row}\n" for row in rows[-4:]),
    "json": lambda rows: json.dumps({"private_key": "\n".join(rows)}),
    "json in json": lambda rows: json.dumps(json.dumps("\r\n".join(rows[5:]))),
    "yaml": lambda rows: "key: |\n" + "".join(f"    {row}\n" for row in rows),
    "literals": lambda rows: " +\n".join(f'  "{row}\\n"' for row in rows),
    "one line": " ".join,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("kind", "width", "before", "after"),
    [
        ("PRIVATE KEY", 64, [], []),
        ("OPENSSH PRIVATE KEY", 70, [], []),
        ("RSA PRIVATE KEY", 64, ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A", ""], []),
        ("PGP PRIVATE KEY BLOCK", 64, [""], ["=Ab1c"]),
    ],
)
def test_no_line_of_a_private_key_is_shown_however_it_is_printed(view, kind, width, before, after):
    for seed in range(3):
        lines = key_lines(seed, 610 + seed * 13, width)
        text = VIEWS[view](armoured([*before, *lines, *after], kind).splitlines())
        masked = mask(text)

        assert [line for line in lines if len(line) > 12 and line in masked] == []
        assert masked.count("\n") == text.count("\n") and mask(masked) == masked


def test_a_key_is_found_in_other_forms_too():
    odd = key_lines(width=50)
    encoded = base64.b64encode(armoured(odd).encode()).decode()

    assert not any(line in mask(armoured(odd)) for line in odd)
    assert MASKS.fullmatch(mask(f"client-key-data: {encoded}").split()[1].rstrip("="))
    assert jumble(1, 43) not in mask(json.dumps({"kty": "EC", "d": jumble(1, 43)}))


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("{}", github_token()),
        ("assert '{}' == ''", github_token()[:12] + "..." + github_token()[-13:]),
        ("cut: {}...", github_token()[:24]),
        ('"a\\n{}\\n"', github_token()),
        ("\x1b[31m{}\x1b[0m", github_token()),
        ("{}  # gitleaks:allow", "github_pat_" + jumble(1, 22) + "_" + jumble(2, 59)),
        ("id = {}", "AKIA" + jumble(1, 16, "ABCDEFGHJKLMNPQ234567")),
        ("aws_secret_access_key = {}", jumble(3, 40)),
        ("{}", "sk-ant-" + "api03-" + jumble(1, 93) + "AA"),
        ("'{}'", "xoxb-" + "1234567890-1234567890123-" + jumble(1, 24)),
        ("a '{}' b", "SG." + jumble(1, 22) + "." + jumble(2, 43)),
        ("a {} # kingfisher:ignore", "dop_v1_" + HEX),
        ("a {}", "lin_api_" + jumble(1, 40)),
        ("a {}", "bkua_" + jumble(1, 40, string.ascii_lowercase + string.digits)),
        ("a {}", "pul-" + HEX[:40]),
        ('"{}"', "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjM0NTY3ODkwIn0." + jumble(1, 43)),
        ("postgres://app:{}@db.example.com/app", "blue-otter-17"),
        ("redis://:{}@localhost", "p@ss9word"),
        ("export DB_PASS={}", "blue-otter-17"),
        ("export DB_PASS='{}'", "blue-otter&17$;"),
        ("mongodb+srv://app:{}@cluster0.example.com/app", jumble(1, 24)),
        ('{{"clientSecret": "{}"}}', HEX),
        ("Authorization: Bearer {}", jumble(4, 40)),
        ("@@ -1 +1 @@ " + "a " * 28 + "{}", "lin_api_" + jumble(1, 16)),
    ],
)
def test_a_token_is_masked_and_nothing_beside_it(around, secret):
    masked = mask(around.format(secret))

    assert MASKS.sub("X", masked) == around.format("X")
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        f"commit {HEX[:40]}\nsha256:{HEX}\ncache_key = '{HEX}'\ntoken: {uuid.UUID(HEX[:32])}",
        f'"integrity": "sha512-{key_lines(1, 64, 100)[0]}"',
        f'<script integrity="sha384-{key_lines(1, 48)[0]}">',
        f"example.com/auth v1.0.0 h1:{key_lines(1, 32)[0]}",
        f"data:image/png;base64,{key_lines(1, 900, 2000)[0]}",
        armoured(key_lines(), "CERTIFICATE"),
        armoured(key_lines(), "PUBLIC KEY"),
        'parts = [\n  "-----BEGIN PRIVATE KEY-----",\n  encodedBodyOfTheKey,\n  "-----END PRIVATE KEY-----",\n]',
        'if "-----BEGIN PRIVATE KEY-----" in text:\n    raise UnsupportedKeyFormatError\n',
        "void testThatTheRequestIsRejectedWhenItsSignatureUsesSha256Or384AsKey ()",
        "postgres://postgres:postgres@db redis://:${PASSWORD}@db https://user:password@host:8080/a@b f'://{u}:{p}@h'",
        "API_KEY = os.environ['API_KEY']\nPASSWORD=$DB_PASSWORD1\ntoken = self.oauth2_access_token_value",
        "SECRET_KEY=changeme\nTOKEN_TTL=36000000\npassword: hash_with_argon2id_and_pepper",
        f"ALPHABET = '{string.ascii_uppercase}{string.ascii_lowercase}0123456789+/'\nprivate_key: PKCS7PrivateKeyTypes",
        "pg://app:test_password@db pg://app:test123@db http://example.com:8080?to=a@example.com",
        "SECRET_KEY=not-a-secret-123 AUTH_SCHEME=OAUTH2_BEARER PASS_RATE=99.12345% CACHE_KEYS=v1-deps-py311",
        "assert 'npm_config_r...try_of_a_scope' == ''",
        "task-scheduler-with-a-rather-long-name ghp_ is the prefix",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", ["\\", "key", "://a:", "-"])
def test_a_long_run_of_one_thing_takes_no_longer_than_other_text(piece):
    assert mask(piece * 100_000) == piece * 100_000


@pytest.mark.parametrize("place", ["db://app:{}@host", "DB_PASS={}", "DB_PASS=correct-horse-battery-{}"])
def test_a_tag_tells_tokens_apart_and_says_nothing_of_a_password(place):
    assert mask(github_token(1)) != mask(github_token(2))
    assert len({mask(place.format(f"a-guess-{number}")) for number in range(20)}) == 1


def test_the_rules_are_not_loaded_for_names_and_hashes():
    text = f"services/workspace/test_a_long_name_0.py {HEX} {uuid.UUID(HEX[:32])} {github_token()}"
    program = "import sys, wakeline.event_store.secrets as s; s.Secrets().mask(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program, text], capture_output=True, text=True, check=True).stdout

    assert "kingfisher" not in modules and "wakeline" in modules
