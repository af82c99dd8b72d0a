#!/bin/sh
# Installs the agents of one folder here, `built-in` or `recipes`, into .tools/agents/, as its lock file pins them.
# None of their code runs: the tests start them only inside a sandbox.
set -eu
cd "$(dirname "$0")/../.."
PINS="tests/agents/$1" PLACE=".tools/agents/$1"
PATH="$PWD/.tools/node22/bin:$PATH"

say() { echo "setup: $*" >&2; }

mkdir -p "$PLACE"
echo '*' >.tools/.gitignore
if ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
    command -v micromamba >/dev/null || { say "the outside agents need Node.js 22, or micromamba to install it"; exit 2; }
    say "installing Node.js 22 from conda-forge into .tools/node22/"
    micromamba create --quiet --yes --prefix "$PWD/.tools/node22" --channel conda-forge nodejs=22 >/dev/null
    hash -r
fi
if ! cmp -s "$PINS/package-lock.json" "$PLACE/installed.json"; then
    say "installing the outside agents of $PINS into $PLACE/"
    cp "$PINS/package.json" "$PINS/package-lock.json" "$PLACE"
    npm ci --prefix "$PLACE" --ignore-scripts --loglevel=error --no-fund --no-audit >/dev/null
    cp "$PINS/package-lock.json" "$PLACE/installed.json"
fi
