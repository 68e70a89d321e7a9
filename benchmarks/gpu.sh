#!/usr/bin/env bash
# All that needs a GPU, in under ten minutes: parity, the benchmark at batch 768 with a profile, the
# candidate settings, and a short real run. A step that fails or overruns does not stop the others.
#
#   benchmarks/gpu.sh [FLAGS FOR THE REAL RUN, such as --config.data.path=FOLDER]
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

step 75 parity.txt python -m pytest -q tests/test_golden_sr2.py tests/test_baseline.py \
  tests/test_mechanisms.py -k "sr2_sudoku and training or bfloat16 or we_match or cudnn"

step 205 benchmark.json "${benchmark[@]}" --profile="$out/profile" \
  --cases sudoku-update maze-update sudoku-inference

for setting in attention=auto attention=xla projections=split remat=on unroll=1; do
  step 44 "candidates/$setting.json" "${benchmark[@]}" --no-baseline --cases sudoku-update \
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

step 95 run.json python launch/train.py --config=configs/sudoku.py --workdir="$out/run" --json \
  --config.train.minutes=1 --config.eval.limit=2000 "$@"

echo "Results are in $out." >&2
if ((${#failed[@]})); then
  echo "Failed or overran: ${failed[*]}" >&2
  exit 1
fi
