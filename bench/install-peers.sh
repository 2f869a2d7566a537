#!/bin/sh
# Installs the libraries that `npm run bench` compares with, from conda-forge, in DIR (default: bench/.peers).
set -eu

if ! command -v micromamba >/dev/null; then
  echo 'micromamba is needed to install the peers, and is not on PATH' >&2
  exit 1
fi
peers=$(realpath -m "${1:-$(dirname "$0")/.peers}")

install() {
  micromamba create --yes --quiet --prefix "$peers/$1" --override-channels --channel conda-forge "$2"
  echo "installed $2 in $peers/$1"
}

install openmpi 'openmpi=5'
install mpich 'mpich=5'
install gloo 'pytorch-cpu=2'
