#!/bin/sh
# usage: pgduel-quiet on|off    `off` restores what `on` found, and so does a reboot.
set -eu
saved=/run/pgduel-quiet
cpu=/sys/devices/system/cpu

# usage: put VALUE FILE...    A guest lacks most of these files, and firmware may lock some.
put() {
  value=$1
  shift
  for file; do
    [ -w "$file" ] || continue
    echo "$file $(cat "$file")" >>"$saved/values"
    echo "$value" >"$file" || echo "$file is locked, and stays as it is" >&2
  done
}

case ${1:-} in
on)
  [ ! -d "$saved" ] || exit 0
  mkdir "$saved"
  touch "$saved/values" "$saved/timers"
  put performance "$cpu"/cpufreq/policy*/scaling_governor
  put 1 "$cpu/intel_pstate/no_turbo"
  put 0 "$cpu/cpufreq/boost" /proc/sys/kernel/numa_balancing
  for timer in apt-daily apt-daily-upgrade e2scrub_all fstrim man-db plocate-updatedb; do
    systemctl is-active --quiet "$timer.timer" || continue
    echo "$timer.timer" >>"$saved/timers"
    systemctl --no-block stop "$timer.timer"
  done
  ;;
off)
  [ -d "$saved" ] || exit 0
  while read -r file value; do
    echo "$value" >"$file" || true
  done <"$saved/values"
  # This fails during a shutdown, when it no longer matters.
  xargs -r systemctl --no-block start <"$saved/timers" || true
  rm -r "$saved"
  ;;
*)
  echo "usage: $0 on|off" >&2
  exit 2
  ;;
esac
