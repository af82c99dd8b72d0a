#!/bin/sh
# Installs what is missing on Debian or Ubuntu, says so, and gives .venv the versions in constraints.txt.
# With the argument `test`, it also installs the programs that only the tests need.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/.tools/bin:$PATH:/usr/sbin:/sbin"
NO_CLUSTER=/etc/postgresql-common/createcluster.d/wakeline.conf

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 2; }
has() { command -v "$1" >/dev/null 2>&1; }
has_uv() { uv --version >/dev/null 2>&1; }
has_postgresql() { ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; }
as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

missing_packages() {
    has git || printf ' git'
    has nats-server || printf ' nats-server'
    has bwrap || printf ' bubblewrap'
    has_uv || python3 -c 'import ensurepip, venv' 2>/dev/null || printf ' python3-venv ca-certificates'
}

missing_for_tests() {
    has_postgresql || printf ' postgresql'
    has node || printf ' nodejs'
    has npm || printf ' npm'
    has go || printf ' golang-go'
    has gpg && has gpg-agent || printf ' gpg gpg-agent'
    has ssh-keygen || printf ' openssh-client'
    has cargo || printf ' cargo'
    has rspec || printf ' ruby ruby-rspec'
    has rake || printf ' rake'
    ruby -e 'require "minitest"' 2>/dev/null || printf ' ruby-minitest'
    has cc || printf ' gcc libc6-dev'
    has chromium || printf ' chromium'
}

# The package would make a database cluster and start it. The tests start their own, inside sandboxes.
forestall_postgresql_cluster() {
    as_root mkdir -p /etc/postgresql-common/createcluster.d
    echo 'create_main_cluster = false' | as_root tee "$NO_CLUSTER" >/dev/null
    trap 'as_root rm -f "$NO_CLUSTER"' EXIT
}

# The package starts a server with no password. Wakeline runs its own, on loopback.
stop_packaged_nats() {
    say "turning off the system-wide nats-server service, which Wakeline does not use"
    as_root rm -f /etc/systemd/system/multi-user.target.wants/nats-server.service
    if [ -d /run/systemd/system ]; then as_root systemctl stop nats-server; fi
}

install_packages() {
    has apt-get || fail "this is not Debian or Ubuntu. Install these, then try again: $*"
    case " $* " in *" nats-server "*) after=" && systemctl disable --now nats-server" ;; *) after="" ;; esac
    [ "$(id -u)" -eq 0 ] || has sudo || fail "there is no sudo. As root, run: apt-get install $*$after"
    say "installing with apt-get: $*"
    case " $* " in *" postgresql "*) forestall_postgresql_cluster ;; esac
    as_root apt-get update -qq || say "apt-get update failed, so the package lists may be old"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null ||
        fail "apt-get could not install: $*"
    case " $* " in *" nats-server "*) stop_packaged_nats ;; esac
}

install_uv() {
    say "installing uv from PyPI into .tools/"
    python3 -m venv --clear .tools/uv
    .tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv
    ln -sf ../uv/bin/uv .tools/bin/uv
    hash -r
}

packages=$(missing_packages)
[ "${1:-}" != test ] || packages="$packages$(missing_for_tests)"
# shellcheck disable=SC2086 # One argument for each package.
[ -z "$packages" ] || install_packages $packages
mkdir -p .tools/bin
echo '*' >.tools/.gitignore
has_uv || install_uv
if [ ! -x .venv/bin/python ]; then
    say "installing Wakeline and its Python dependencies into .venv/"
    uv venv --quiet --clear .venv
fi
uv pip install --quiet --python .venv --exact --constraints constraints.txt --editable . --group dev
if [ "${1:-}" = test ] && [ ! -d .tools/node/node_modules/mocha ]; then
    say "installing Jest, Vitest and Mocha into .tools/node/, for the tests to run under"
    npm install --prefix .tools/node --silent --no-fund --no-audit --no-package-lock jest@29 vitest@3 mocha@11
fi
if [ "${1:-}" = test ] && ! cmp -s tests/gateway/typescript/package-lock.json .tools/typescript/installed.json; then
    say "installing TypeScript and the OpenAPI client's packages into .tools/typescript/"
    mkdir -p .tools/typescript
    cp tests/gateway/typescript/package*.json .tools/typescript
    npm ci --prefix .tools/typescript --ignore-scripts --loglevel=error --no-fund --no-audit >/dev/null
    cp tests/gateway/typescript/package-lock.json .tools/typescript/installed.json
fi
# This folder is the one for PATH. With .venv/bin there, our Python would run the tests of the user's projects.
ln -sf "$PWD/.venv/bin/wakeline" .tools/bin/wakeline
# uv compiles only the dependencies.
.venv/bin/python -m compileall -q contracts event_store services gateway infra/launcher infra/cli
