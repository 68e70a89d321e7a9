"""ARC-AGI-1.

    python launch/train.py --config=configs/arc1.py          # the paper: 44.3% pass@2
    python launch/train.py --config=configs/arc1.py:laptop   # toy tasks: 2 minutes on a CPU

docs/arc.md explains the recipe.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import arc_changes, make_config

# An epoch's length: the tasks, times the mean pairs in a variant, over the batch size.
UPDATES_PER_EPOCH = 960 * 4.1454 / 768


def get_config(options: str = "") -> ConfigDict:
    return make_config("arc1", options, arc_changes(UPDATES_PER_EPOCH))
