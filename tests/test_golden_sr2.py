"""SR² against the outputs of the authors' program, through the update that training uses."""

import jax
import numpy as np
import pytest
from harness import Golden, Trainer, assert_close, settings_for

from sr2_jax.model import torch_names
from sr2_jax.model.network import count_parameters
from sr2_jax.runs.networks import build_network

NAMES = ["sr2_sudoku", "sr2_identifiers"]


def trainer_for(golden, **overrides):
    about = golden.about
    sizes = {
        "model.width": about["width"],
        "model.heads": about["heads"],
        "model.m": about["M"],
        "model.n": about["N"],
        "model.dtype": "float32",
        "optimizer.lr": about["lr"],
        "optimizer.table_lr": about["puzzle_lr"],
        "optimizer.warmup": about["warmup_updates"],
        "average.decay": about["ema_decay"],
    }
    settings = settings_for("paper", sizes | overrides)
    return Trainer(
        settings, golden.batches[0], about["num_puzzle_identifiers"], golden.group("init")
    )


def without_halting_head(weights):
    """The authors' Sudoku model carries one, and never trains or reads it."""
    return {name: weight for name, weight in weights.items() if not name.startswith("q_head")}


@pytest.mark.parametrize("name", NAMES)
def test_training_matches(shared, name):
    golden = Golden(shared, name)
    trainer, first = trainer_for(golden), golden.batches[0]
    assert_close(trainer.trace(trainer.state.variables, first), golden["init_logits"], 1e-4)

    losses = []
    for batch in golden.batches:
        for _ in range(golden.about["N"]):
            if len(losses) < 2:
                expected = without_halting_head(golden.group(f"grad{len(losses) + 1}"))
                assert_close(trainer.torch_gradients(batch), expected, 1e-5)
            losses.append(trainer.update(batch))

    assert_close(np.array(losses), golden["loss"], 1e-5)
    average = trainer.updater.average(trainer.state)
    for ours, key in ((trainer.state.variables, "final"), (average, "final_ema")):
        assert_close(
            torch_names.to_torch(ours, torch_names.SR2),
            without_halting_head(golden.group(key)),
            1e-4,
        )
    assert_close(trainer.trace(average, first), golden["final_ema_logits"], 1e-4)


@pytest.mark.parametrize("activations", ["this machine's", "bfloat16"])
def test_bfloat16_is_close(shared, activations, monkeypatch):
    if activations == "bfloat16" and jax.default_backend() == "cpu":
        # The formats and the fused projections of an accelerator, on this CPU.
        monkeypatch.setattr("sr2_jax.mechanisms.devices.platform", lambda: ("rocm", True))
    golden = Golden(shared, "sr2_sudoku")
    trainer, batch = trainer_for(golden, **{"model.dtype": "bfloat16"}), golden.batches[0]
    found, expected = trainer.torch_gradients(batch), golden.group("grad1")
    a, b = (np.concatenate([group[name].ravel() for name in found]) for group in (found, expected))
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.99
    assert np.abs(a - b).max() > 1e-5, "this ran in float32"
    assert trainer.update(batch) == pytest.approx(golden["loss"][0], rel=0.01)


@pytest.mark.parametrize(
    ("task", "cells", "count"), [("sudoku", 81, 3_419_136), ("maze", 900, 3_414_016)]
)
def test_parameter_count(task, cells, count):
    network = build_network(settings_for("paper", task=task), cells)
    assert count_parameters(jax.eval_shape(network.initial_variables, 0)) == count


def test_initial_weights_have_the_published_deviations():
    network = build_network(settings_for("paper", {"halting.rule": "positive"}), 81)
    weights = torch_names.to_torch(jax.jit(network.initial_variables)(0), torch_names.SR2)
    assert not weights.pop("puzzle_emb.weights").any() and not weights.pop("q_head.weight").any()
    assert weights.pop("q_head.bias").tolist() == [-5, -5]
    for name, weight in weights.items():
        deviation = 1 if name == "Z_init" else weight.shape[1] ** -0.5
        assert weight.std() == pytest.approx(deviation, rel=3 / weight.size**0.5), name
        assert 1.8 < np.abs(weight).max() / deviation < 2 / 0.8796, name
