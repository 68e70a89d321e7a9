"""ARC-AGI-2.

    python launch/train.py --config=configs/arc2.py          # the paper: 6.7% pass@2
    python launch/train.py --config=configs/arc2.py:laptop   # toy tasks: 2 minutes on a CPU

docs/arc.md explains the recipe.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import arc_changes, make_config

# An epoch's length: the tasks, times the mean pairs in a variant, over the batch size.
UPDATES_PER_EPOCH = 1120 * 4.1512 / 768


def get_config(options: str = "") -> ConfigDict:
    return make_config("arc2", options, arc_changes(UPDATES_PER_EPOCH))
