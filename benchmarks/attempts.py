"""Draws a model's accuracy against its test-time compute: more segments, and more attempts.

python benchmarks/attempts.py MODEL DATA PUZZLES PICTURE
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import sr2_jax

EXIT_AT = 0.99


def main(model: str, data: str, puzzles: str, picture: str) -> None:
    n = sr2_jax.load(model).settings.model.n
    series = {
        "segments, in one attempt": {count: (count, 1) for count in (n // 4, n, 4 * n)},
        f"attempts of {n} segments": {count: (n, count) for count in (1, 4, 16, 64)},
    }
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, budgets in series.items():
        points = []
        for count, (segments, attempts) in budgets.items():
            found = sr2_jax.evaluate(model, data, segments, int(puzzles), EXIT_AT, attempts)
            points.append((found["mean_segments"], 100 * found["exact_accuracy"]))
            print(f"{count} {name}: {points[-1][1]:.1f}% in {points[-1][0]:.1f} segments")
            axes.annotate(str(count), points[-1], (-4, 7), textcoords="offset points")
        axes.plot(*zip(*points, strict=True), "o-", label=f"at most so many {name}")
    axes.set_title(f"{found['n']} puzzles of {found['data']['name']}", parse_math=False)
    axes.set(xscale="log", xlabel="segments spent on a puzzle", ylabel="solved (%)", ylim=(0, 100))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(Path(picture), dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
