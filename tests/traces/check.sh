#!/usr/bin/env bash
# Holds the schedules for pytorch against recordings of the real thing.
# Usage: check.sh RINGCAST [TRACE...], with further traces of the all-to-all method.
set -euo pipefail
here=$(dirname "$0")
schedule=$(mktemp --suffix .json)
trap 'rm -f "$schedule"' EXIT

write_schedule() {
  "$ringcast" predict --implementation pytorch --gpus 4 --heads 16 --kv-heads 4 --tokens 64K \
    --kernel fa2 --schedule-out "$schedule" "$@" >/dev/null
}
compare() { python3 -B "$here/compare.py" --schedule "$schedule" "$@"; }

ringcast=$1
write_schedule --strategy allgather
compare "$here/pytorch_allgather.txt"
write_schedule --strategy ring
compare "$here/pytorch_ring.txt"
if (($# > 1)); then compare "${@:2}"; fi

write_schedule --strategy ring --layout contiguous
if compare "$here/pytorch_ring.txt" 2>/dev/null; then
  echo "an unbalanced ring passed for a balanced one" && exit 1
fi
