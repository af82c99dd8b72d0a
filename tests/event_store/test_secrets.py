from wakeline.event_store.secrets import Secrets


def test_secrets_are_known_by_their_variables_and_placeholders_are_not():
    environ = {
        "OPENAI_API_KEY": "sk-abc-12345",
        "AWS_SECRET_ACCESS_KEY": "wJalr/K7MDENG",
        "DATABASE_URL": "postgres://app:hunter2222@db/app",
        "PGPASSWORD_HINT": "not a secret",
        "DB_PASSWORD": "postgres",
        "SSH_KEY": "/keys/id_ed25519",
        "OTHER_API_KEY": "none",
    }

    assert set(Secrets.from_environment(environ).values) == {"sk-abc-12345", "wJalr/K7MDENG", "hunter2222"}


def test_a_secret_is_masked_at_any_depth():
    secrets = Secrets(["sk-abc-12345"])

    assert secrets.mask_data({"a": [{"sk-abc-12345": "x sk-abc-12345"}, 1]}) == {"a": [{"[secret]": "x [secret]"}, 1]}
