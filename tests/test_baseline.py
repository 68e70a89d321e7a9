"""The PyTorch baseline against the golden vectors, and us against the baseline."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from harness import Golden, Trainer, assert_close, random_batch, settings_for

from sr2_jax.model.torch_names import SR2, to_torch

torch = pytest.importorskip("torch", reason='needs PyTorch: pip install ".[benchmark]"')
from torch_baseline import TRAINED, Baseline, Recipe  # noqa: E402
from torch_laptop import Laptop  # noqa: E402

RECIPE = Recipe(heads=2, m=3, n=4, lr=3e-3, table_lr=0.01, warmup=3, average_decay=0.75)


def run_baseline(weights, batches, **options):
    """What the golden vectors record, under their names."""

    def tensors(batch):
        tokens, targets, identifiers = (torch.tensor(rows).long() for rows in batch.puzzles)
        return tokens, targets[:, 0], identifiers

    def arrays(weights):
        return {name: weight.detach().numpy().copy() for name, weight in weights.items()}

    model = Baseline({name: torch.tensor(w) for name, w in weights.items()}, RECIPE, 81, **options)
    tokens, _, identifiers = tensors(batches[0])
    found = {"init_logits": model.trace(model.weights, tokens, identifiers).numpy(), "loss": []}
    for batch in batches:
        for _ in range(RECIPE.n):
            found["loss"].append(model.update(*tensors(batch)).item())
            if model.updates <= 2:
                found[f"grad{model.updates}"] = arrays({n: model.gradient(n) for n in TRAINED})
    logits = model.trace(model.average, tokens, identifiers).numpy()
    return found | {
        "final": arrays(model.weights),
        "final_ema": arrays(model.average),
        "final_ema_logits": logits,
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sr2_sudoku", {}),
        ("sr2_identifiers", {"micro_batch": 3}),
        pytest.param("sr2_identifiers", {"compiled": True}, marks=pytest.mark.slow),
    ],
)
def test_the_baseline_matches_the_authors(shared, name, options):
    golden = Golden(shared, name)
    weights = {key: w for key, w in golden.group("init").items() if not key.startswith("q_head")}
    for key, found in run_baseline(weights, golden.batches, **options).items():
        tolerance = 1e-5 if key.startswith(("loss", "grad")) else 1e-4
        if isinstance(found, dict):
            assert_close(found, {weight: golden[f"{key}/{weight}"] for weight in found}, tolerance)
        else:
            assert_close(np.array(found), golden[key], tolerance)


def test_we_match_the_baseline():
    """Stands in for the golden vectors on a bare clone."""
    fields = {
        "model.width": 32,
        "model.heads": 2,
        "model.m": 3,
        "model.n": 4,
        "model.dtype": "float32",
    }
    fields |= {
        "optimizer.lr": 3e-3,
        "optimizer.table_lr": 0.01,
        "optimizer.warmup": 3,
        "average.decay": 0.75,
    }
    batches = [random_batch(4, rows=7, seed=seed) for seed in range(2)]
    trainer = Trainer(settings_for("paper", fields), batches[0], table_rows=7)
    expected = run_baseline(to_torch(trainer.state.variables, SR2), batches)

    assert_close(trainer.trace(trainer.state.variables, batches[0]), expected["init_logits"], 1e-4)
    assert_close(trainer.torch_gradients(batches[0]), expected["grad1"], 1e-5)
    losses = [trainer.update(batch) for batch in batches for _ in range(4)]
    assert_close(losses, expected["loss"], 1e-5)
    assert_close(to_torch(trainer.state.variables, SR2), expected["final"], 1e-4)
    assert_close(to_torch(trainer.state.average, SR2), expected["final_ema"], 1e-4)


def test_the_laptop_baseline_is_our_laptop_model():
    batch = random_batch(2)
    trainer = Trainer(settings_for("laptop", {"model.residual_scale": 1, "model.n": 2}), batch)
    variables = jax.device_get(trainer.state.variables)
    variables["table"]["rows"] = variables["table"]["rows"] + 0.1
    weights = {name: torch.tensor(w) for name, w in flatten_dict(variables, sep="/").items()}
    model = Laptop(weights, trainer.settings.model.m, 2, torch.float32, compiled=False)
    found = model.logits(torch.tensor(batch.puzzles.tokens).long()).numpy()
    assert_close(found, trainer.trace(variables, batch)[-1, ..., 2:], 1e-4)
