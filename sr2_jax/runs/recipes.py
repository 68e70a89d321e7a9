"""What a recipe and a method change in the paper's settings, for any task."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.model.methods import METHODS
from sr2_jax.runs import fields
from sr2_jax.settings import Settings

Overrides = Mapping[str, Any]

RECIPES: dict[str, Overrides] = {
    "paper": {},
    "laptop": {
        "model.width": 32,
        "model.inner": 48,
        "model.m": 8,
        "model.n": 8,
        "model.prefix": 0,
        "model.mixer": "geometry",
        "model.residual_scale": 0.1,
        "train.batch_size": 16,
        "train.updates": 10_000,
        "train.ramp": 240,
        "optimizer.name": "muon",
        "optimizer.lr": 8e-3,
        "optimizer.weight_decay": 0.01,
        "optimizer.warmup": 50,
        "optimizer.final_lr_ratio": 0.03,
        "average.decay": 0.98,
        "average.every": "update",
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
    """`for_task` holds what this task changes in a recipe or a method, under that one's name."""
    method, recipe = split_options(options)
    values = fields.flatten(Settings(task=task, method=method, recipe=recipe))
    for overrides in (
        RECIPES[recipe],
        for_task.get(recipe, {}),
        METHOD_SHAPES.get(method, {}),
        PUBLISHED_TRAINING.get(method, {}) if recipe == "paper" else {},
        for_task.get(method, {}),
    ):
        values.update(overrides)
    # `fields.build` checks types, and unlike ConfigDict lets a function stand in for a name.
    return ConfigDict(fields.nest(values), type_safe=False).lock()
