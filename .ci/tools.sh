# shellcheck shell=bash
# Sourced by the other scripts here.

# Outside the checkout, where the user that servers run as can reach them.
TOOLS=/var/tmp/pgduel-ci

# usage: from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  [[ -f $TOOLS/$1/whole ]] && return
  micromamba create --quiet --yes --prefix "$TOOLS/$1" --channel conda-forge "${@:2}"
  touch "$TOOLS/$1/whole"
}
