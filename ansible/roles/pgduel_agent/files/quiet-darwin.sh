#!/bin/sh
# usage: pgduel-quiet on|off    `off` restores what `on` found.
set -eu
saved=/var/db/pgduel-quiet
volume=/System/Volumes/Data

case ${1:-} in
on)
  [ ! -d "$saved" ] || exit 0
  mkdir "$saved"
  trap '"$0" off' EXIT
  # Only the settings for mains power, and only those that this Mac has.
  pmset -g custom | awk '/^[A-Z]/ { mains = /^AC/ } mains && $1 ~ /^(sleep|disksleep|powernap|lowpowermode)$/ { print $1, $2 }' >"$saved/power"
  while read -r name _; do
    pmset -c "$name" 0
  done <"$saved/power"
  if mdutil -s "$volume" | grep -q 'Indexing enabled'; then
    touch "$saved/spotlight"
    mdutil -i off "$volume"
  fi
  trap - EXIT
  ;;
off)
  [ -d "$saved" ] || exit 0
  while read -r name value; do
    pmset -c "$name" "$value"
  done <"$saved/power"
  [ ! -e "$saved/spotlight" ] || mdutil -i on "$volume"
  rm -r "$saved"
  ;;
*)
  echo "usage: $0 on|off" >&2
  exit 2
  ;;
esac
