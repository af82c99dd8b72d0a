#!/bin/sh
# Installs the engines that these tests start: Docker from Debian, and the rest from conda-forge into .tools/.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PATH:/usr/sbin:/sbin"

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 2; }

from_conda_forge() {
    folder=$1 program=$2
    shift 2
    [ ! -x ".tools/$folder/bin/$program" ] || return 0
    command -v micromamba >/dev/null || fail "install micromamba, which fetches: $*"
    say "installing from conda-forge into .tools/$folder: $*"
    mkdir -p .tools
    echo '*' >.tools/.gitignore
    micromamba create --quiet --yes --prefix "$PWD/.tools/$folder" --channel conda-forge "$@" >/dev/null
}

[ "$(id -u)" -eq 0 ] || fail "a private Docker engine needs root; run this as root, in a machine that you can spare"
if ! command -v dockerd >/dev/null || [ ! -x /usr/bin/python3 ]; then
    say "installing with apt-get: docker.io python3"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends docker.io python3 >/dev/null
fi
from_conda_forge kubernetes kube-apiserver kubernetes-server etcd
from_conda_forge compose kubectl docker-compose kubernetes-client
