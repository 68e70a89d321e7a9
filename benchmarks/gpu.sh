#!/usr/bin/env bash
# All that needs a GPU, in under ten minutes: parity, the benchmark at batch 768 with a profile, the
# candidate settings, and short real runs. A step that fails or overruns does not stop the others.
#
#   benchmarks/gpu.sh [FLAGS FOR THE REAL RUNS, such as --config.data.path=FOLDER]
#
# Results go to $OUT (default runs/gpu). PATIENCE=3 triples each step's time limit.
set -uo pipefail
cd "$(dirname "$0")/.."
out=${OUT:-runs/gpu}/$(date +%Y%m%d-%H%M%S)
mkdir -p "$out/candidates"
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
failed=()

step() {  # SECONDS FILE COMMAND...
  echo "== $2" >&2
  timeout $(($1 * ${PATIENCE:-1})) "${@:3}" | tee "$out/$2" || failed+=("$2")
}
benchmark=(python launch/benchmark.py --dtype=bfloat16 --json)

step 60 parity.txt python -m pytest -q tests/test_golden_sr2.py tests/test_baseline.py \
  tests/test_mechanisms.py -k "sr2_sudoku and training or bfloat16 or we_match or cudnn"

step 190 benchmark.json "${benchmark[@]}" --profile="$out/profile" \
  --cases sudoku-update maze-update sudoku-inference

for setting in attention=auto attention=xla projections=split unroll=1; do
  step 40 "candidates/$setting.json" "${benchmark[@]}" --no-baseline --cases sudoku-update \
    "--config.compute.$setting"
done
python - "$out/candidates" <<'PYTHON' | tee "$out/winner.txt"
import json, pathlib, sys

files = [path for path in pathlib.Path(sys.argv[1]).iterdir() if path.stat().st_size]
times = sorted((json.loads(path.read_text())[0]["seconds"], path.stem) for path in files)
for seconds, setting in times:
    print(f"{seconds:.4f} s  --config.compute.{setting}")
print(f"The winner is {times[0][1]}; attention=auto is the default." if times else "None ran.")
PYTHON

train=(python launch/train.py --json --config.eval.limit=2000)
step 60 paper.json "${train[@]}" --config=configs/sudoku.py --workdir="$out/paper" \
  --config.train.minutes=0.6 --config.eval.every=0 "$@"
step 125 fast.json "${train[@]}" --config=configs/sudoku.py:fast --workdir="$out/fast" \
  --config.train.minutes=1.6 "$@"

echo "Results are in $out." >&2
if ((${#failed[@]})); then
  echo "Failed or overran: ${failed[*]}" >&2
  exit 1
fi
