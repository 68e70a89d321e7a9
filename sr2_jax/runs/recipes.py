"""What a recipe and a method change in the paper's settings, for any task."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.model.methods import METHODS
from sr2_jax.runs import fields
from sr2_jax.settings import Settings

Overrides = Mapping[str, Any]

# What `fast` and `laptop` share. docs/laptop.md says what each is worth.
TUNED = {
    "model.prefix": 0,
    "model.mixer": "geometry",
    "model.residual_scale": 0.1,
    "train.ramp": 240,
    "optimizer.name": "muon",
    "optimizer.weight_decay": 0.01,
    "optimizer.warmup": 50,
    "optimizer.final_lr_ratio": 0.03,
    "average.every": "update",
}

# For a task whose geometry is not known, or not enough.
ATTENTION = {"model.mixer": "attention", "model.prefix": 1, "model.heads": 4}

RECIPES: dict[str, Overrides] = {
    "paper": {},
    "fast": TUNED
    | {
        "model.width": 128,
        "model.inner": 256,
        "model.m": 8,
        "train.batch_size": 128,
        "train.minutes": 10,
        "optimizer.lr": 3e-3,
        "average.decay": 0.995,
    },
    "laptop": TUNED
    | {
        "model.width": 32,
        "model.inner": 48,
        "model.m": 8,
        "model.n": 8,
        "train.batch_size": 16,
        "train.updates": 10_000,
        "optimizer.lr": 8e-3,
        "average.decay": 0.98,
        "data.path": "generated",
        "eval.every": 1000,
        "eval.valid_size": 200,
    },
    "smoke": {
        "model.width": 32,
        "model.heads": 2,
        "model.inner": 64,
        "model.m": 2,
        "model.n": 2,
        "train.batch_size": 8,
        "train.updates": 16,
        "optimizer.lr": 3e-3,
        "optimizer.warmup": 2,
        "average.decay": 0.5,
        "data.path": "generated",
        "data.train_size": 64,
        "data.test_size": 32,
        "eval.every": 8,
        "eval.valid_size": 16,
        "checkpoint.every": 8,
        "log.every": 4,
    },
}

# Part of what each method is, so these hold in every recipe.
METHOD_SHAPES: dict[str, Overrides] = {
    "transformer": {"model.blocks": 8, "model.m": 1, "model.n": 1},
    "block_universal": {"model.n": 1},
    "recurrent_depth": {"model.n": 1},
    "reflective": {"model.blocks": 8, "model.m": 1},
    "flattened_reflective": {"model.m": 8},
    "hrm": {"model.blocks": 4, "model.m": 2, "halting.rule": "beats_continue"},
    "trm": {"model.blocks": 2, "model.m": 6, "halting.rule": "positive"},
}

ONE_SEGMENT = [method for method, shape in METHOD_SHAPES.items() if shape.get("model.n") == 1]

# Where a method's published training differs from SR²'s. These hold in `paper` alone.
PUBLISHED_TRAINING: dict[str, Overrides] = {
    "hrm": {"optimizer.name": "adam_atan2_raw", "average.decay": 0.0},
    "trm": {
        "model.prefix": 16,
        "optimizer.name": "adam_atan2_raw",
        "train.updates": 65_104,  # 50,000 epochs of 1,000 puzzles
        "average.decay": 0.999,
        "average.every": "update",
        "average.start": "initial",
        "average.table": False,
    },
}


def arc_changes(updates_per_epoch: float) -> dict[str, Overrides]:
    """What both ARC benchmarks change, for `make_config`."""
    brief = {"train.updates": int(100_000 * updates_per_epoch)}
    halting = {"halting.rule": "beats_continue", "halting.continue_every": 4}
    table = {"optimizer.table_lr": 1e-2, "optimizer.table_weight_decay": 0.1}
    toys = {"data.side": 8, "data.train_size": 8, "data.test_size": 8}
    return {
        "all": {"data.side": 30} | table,
        "paper": halting
        | {
            "train.updates": int(600_000 * updates_per_epoch),
            "optimizer.name": "adam_atan2_raw",
            "optimizer.weight_decay": 0.1,
            "average.decay": 0.999,
            "average.every": "update",
            "eval.every": 20_000,
            "checkpoint.every": 20_000,
        },
        "fast": ATTENTION
        | {"model.width": 384, "model.heads": 6, "model.inner": 0, "train.minutes": 240}
        | {"halting.rule": "positive", "optimizer.lr": 1e-3, "data.variants": 127},
        "laptop": toys
        | {"model.width": 64, "model.inner": 96, "model.m": 4, "model.n": 3, "data.side": 10}
        | {
            "data.variants": 7,
            "optimizer.table_lr": 3e-3,
            "train.updates": 3000,
            "optimizer.lr": 4e-3,
        },
        "smoke": toys | {"data.variants": 3},
        "trm": {"model.m": 4},
        "trm,paper": brief,
        "hrm,paper": brief | {"halting.continue_every": 1},
        **{f"{method},paper": {"halting.rule": "off"} for method in ONE_SEGMENT},
    }


def split_options(options: str) -> tuple[str, str]:
    """ "hrm,smoke", in any order, to the method and the recipe."""
    words = [word.strip().lower() for word in options.split(",") if word.strip()]
    methods, recipes = ([word for word in words if word in known] for known in (METHODS, RECIPES))
    if len(methods) > 1 or len(recipes) > 1 or len(methods + recipes) < len(words):
        raise UserError(
            f"After the colon come at most one method and one recipe, not {options!r}.\n"
            f"Methods: {', '.join(METHODS)}.\nRecipes: {', '.join(RECIPES)}."
        )
    return (*methods, "sr2")[0], (*recipes, "paper")[0]


def make_config(task: str, options: str, for_task: Mapping[str, Overrides]) -> ConfigDict:
    """`for_task` holds what this task changes in a recipe or a method, under that one's name.

    Under "all" is what it changes in every recipe, and under "trm,paper" for that pair alone.
    """
    method, recipe = split_options(options)
    values = fields.flatten(Settings(task=task, method=method, recipe=recipe))
    for overrides in (
        for_task.get("all", {}),
        RECIPES[recipe],
        for_task.get(recipe, {}),
        METHOD_SHAPES.get(method, {}),
        PUBLISHED_TRAINING.get(method, {}) if recipe == "paper" else {},
        for_task.get(method, {}),
        for_task.get(f"{method},{recipe}", {}),
    ):
        values.update(overrides)
    # `fields.build` checks types, and unlike ConfigDict lets a function stand in for a name.
    return ConfigDict(fields.nest(values), type_safe=False).lock()
