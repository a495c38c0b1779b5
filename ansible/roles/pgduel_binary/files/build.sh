#!/usr/bin/env bash
# usage: build.sh SOURCE.tar    Leaves target/release/pgduel beside it.
set -euo pipefail
cd "$(dirname "$1")"
export CARGO_TARGET_DIR=$PWD/target

rm -rf source
mkdir source
# With the current time, or cargo would take an older commit's files for unchanged.
tar -xmof "$1" -C source
rm "$1"
cd source
source scripts/setup.sh
install_rust

# The lock on the machine, as in agent/src/machine.rs, so that no timing is disturbed. macOS has no flock(1).
exec perl -MFcntl=:flock -e '
  my $path = "/tmp/pgduel-machine.lock";
  my ($gate, $lock);
  flock($gate, LOCK_EX) if open($gate, "<", "$path.gate");
  flock($lock, LOCK_SH) if open($lock, "<", $path);
  close($gate);
  exit(system(@ARGV) ? 1 : 0);
' cargo build --release --locked
