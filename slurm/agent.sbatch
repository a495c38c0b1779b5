#!/usr/bin/env bash
#SBATCH --job-name=pgduel
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --signal=B:TERM@120
#SBATCH --output=pgduel-%j.log
#
# usage: sbatch --array=1-NODES agent.sbatch KEYS [OPTIONS OF pgduel agent]
#
# Takes tasks until none comes, then gives the node back. KEYS is a folder with a NODE.key for each node.
set -euo pipefail

keys=${1:?name the folder that holds a NODE.key for each node}
key=$keys/${SLURMD_NODENAME:?start this with sbatch}.key
shift

disk=${PGDUEL_SCRATCH:-${SLURM_TMPDIR:-${TMPDIR:-/var/tmp}}}
mkdir -p "$disk"
scratch=$(mktemp -d "$disk/pgduel-XXXXXX")
trap 'rm -rf "$scratch"' EXIT

agent='' stopping='' failures=0
trap 'stopping=yes; [[ -z $agent ]] || kill -TERM "$agent" 2>/dev/null || true' TERM INT

until [[ $stopping ]]; do
  "${PGDUEL:-pgduel}" agent --once --idle-exit "${PGDUEL_IDLE_EXIT:-2m}" --format json \
    --dir "$scratch" --credentials "$key" "$@" >"$scratch/summary" &
  agent=$!
  [[ -z $stopping ]] || kill -TERM "$agent"
  # A signal ends the wait early, while the agent is still handing its task back.
  until wait "$agent"; do
    status=$?
    [[ $stopping ]] || exit "$status"
    kill -0 "$agent" 2>/dev/null || break
  done
  agent=''
  grep -q '"tasks": 1' "$scratch/summary" || break
  if grep -q '"failed": 1' "$scratch/summary"; then ((++failures)); else failures=0; fi
  # A node that lacks a tool would otherwise fail the whole queue in seconds.
  ((failures < 2)) || { echo "two tasks in a row have failed here; giving the node back" >&2; exit 1; }
done
