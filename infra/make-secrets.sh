#!/bin/sh
# Writes secrets/ beside docker-compose.yml: new passwords, a file for the models' keys, and a config.toml.
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:$PWD/.venv/bin"
umask 077

fail() { echo "make-secrets: $*" >&2; exit 2; }
password() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

command -v wakeline >/dev/null || fail "the wakeline command is not installed; run: make setup"
[ ! -e secrets ] || fail "$PWD/secrets already exists, and its passwords may be in use"
wakeline nats-config secrets --server nats --listen 0.0.0.0 >/dev/null 2>&1 || fail "wakeline nats-config failed"
cd secrets
echo '*' >.gitignore

database=$(password) vectors=$(password) token=$(password)
echo "POSTGRES_PASSWORD=$database" >postgres.env
echo "WAKELINE_STORE_URL=postgresql://wakeline:$database@postgres/wakeline" >>event_store.env
echo "QDRANT__SERVICE__API_KEY=$vectors" >qdrant.env
echo "QDRANT_API_KEY=$vectors" >>memory.env
echo "WAKELINE_TOKEN=$token" >>gateway.env
printf 'export WAKELINE_URL=http://127.0.0.1:8420\nexport WAKELINE_TOKEN=%s\n' "$token" >client.sh
echo '# A line for each provider variable, such as OPENAI_API_KEY=...' >models.env

# The services read it as another user. It holds no secret.
cp ../infra/launcher/config.template.toml config.toml
chmod 644 config.toml
echo "Wrote $PWD. Name your models in config.toml, and put their keys in models.env." >&2
