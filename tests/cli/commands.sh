#!/usr/bin/env bash
# The command line's contract, from outside the checkout. Usage: commands.sh BIN_FOLDER
set -euo pipefail
PATH=$1:$PATH
stored=$(cd "$(dirname "$0")" && pwd)/format1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Bad input exits with 2, with one line on standard error and nothing on standard output.
refuses() {
  local cause=$1 status=0
  shift
  ringcast "$@" >out 2>err || status=$?
  [[ $status == 2 && ! -s out && $(wc -l <err) == 1 && $(<err) == *"$cause"* ]] ||
    { echo "ringcast $*: exit $status, wanted '$cause' in: $(<err)" && exit 1; }
}
holds() { python3 -c "import json, sys; j = json.load(sys.stdin); assert $1, j"; }

printf 'heads: 64\nkv_heads: 8\ntokens: 64K\ngpus: 8\n' >job.yaml
refuses "the nearest is --kv-heads" predict job.yaml --kv-head 8
refuses "already set" predict job.yaml --gpus 8 --gpus 16
refuses "the nearest is predict" perdict job.yaml
refuses "missing.yaml: cannot be read" predict missing.yaml
refuses "--op is required" collective --bytes 1MiB
refuses "would be lost" calibrate job.yaml --cluster dgx-h100 -o job.yaml

ringcast predict job.yaml --gpus 16 --json |
  holds 'j["scenario"]["gpus"] == len(j["pairs_per_rank"]) == 16 and j["fits"] and j["format"] == 1'
ringcast predict job.yaml --tokens 64M --json | holds 'j["fits"] is False'
ringcast collective --op sendrecv --bytes 32M --json | holds 'j["bytes"] == 2**25 and j["time_ms"] > 0'

printf 'heads,tokens,gpus,pass,time_ms\n' >slow.csv
for tokens in 16 24 32; do
  time_ms=$(ringcast predict --heads 32 --gpus 1 --tokens ${tokens}K --json |
    python3 -c 'import json, sys; print(1.2 * json.load(sys.stdin)["forward"]["time_ms"])')
  echo "32,${tokens}K,1,forward,$time_ms" >>slow.csv
done
ringcast validate slow.csv --json | holds 'abs(j["summary"]["bias"] + 1 / 6) < 1e-6'
ringcast calibrate slow.csv --cluster dgx-h100 -o slow.json --json |
  holds 'j["errors"]["kernels"]["cross_validated"]["worst_error"] < 0.02'
ringcast validate slow.csv --profile slow.json --json | holds 'j["summary"]["worst_error"] < 0.02'

# Files that 0.1.0 wrote, and a scenario that names them.
ringcast predict "$stored/scenario.yaml" --json |
  holds 'j["scenario"]["nodes_per_leaf"] == 18 and "3 timings" in j["evidence"][0]["source"]'
ringcast replay "$stored/schedule.json" --json | holds 'j["pairs_per_rank"] == [262400, 262400]'
ringcast validate "$stored/measurements.csv" --json | holds 'len(j["rows"]) == 3'

huge=(job.yaml --gpus 4096 --tokens 16M --strategy ring)
refuses "limit of 64 MiB" predict "${huge[@]}" --schedule-out huge.json
refuses "Chakra traces of 4096 GPUs" predict "${huge[@]}" --chakra huge
