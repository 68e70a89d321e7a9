"""HRM, TRM and SR² with halting against the outputs of their authors' programs."""

import functools

import jax
import numpy as np
import pytest
from harness import Golden, Trainer, assert_close, mean_loss, settings_for

from sr2_jax.model import methods, torch_names
from sr2_jax.runs import fields
from sr2_jax.steps.slots import refill

CASES = {
    "hrm": ("hrm", torch_names.HRM, {"model.blocks": 2}),
    "trm": ("trm", torch_names.TRM, {"model.m": 2}),
    "trm_mlp": (
        "trm",
        torch_names.TRM,
        {
            "model.m": 2,
            "model.blocks": 1,
            "model.mixer": "mlp",
            "method": functools.partial(methods.trm, cycles=2),
        },
    ),
    # These vectors come from updates on which the continue loss is not due.
    "sr2_halting": (
        "sr2",
        torch_names.SR2_HALTING,
        {"model.m": 3, "halting.rule": "beats_continue", "halting.continue_every": 100},
    ),
}
SIZES = {"model.width": 32, "model.heads": 2, "model.n": 3, "model.dtype": "float32"}


@pytest.mark.parametrize("name", CASES)
def test_five_steps_match(shared, name):
    method, program, overrides = CASES[name]
    golden = Golden(shared, name)
    settings = fields.build(fields.flatten(settings_for(method)) | SIZES | overrides)
    trainer = Trainer(settings, golden.batches[0], 5, golden.group("init"), program)
    forward = jax.jit(trainer.network.run)
    assert 0 < golden["halted"][:2].mean() < 1

    for step, batch in enumerate(golden.batches):
        slots = refill(trainer.state.slots, batch.puzzles)
        tokens, _, identifiers = slots.puzzles
        output = forward(trainer.state.variables, slots.state, tokens, identifiers, slots.segment)
        assert_close(output.logits, golden["logits"][step], 1e-4)
        assert_close(output.halt_logits[:, 0], golden["q_halt_logits"][step], 1e-4)
        assert_close(output.halt_logits[:, 1], golden["q_continue_logits"][step], 1e-4)
        if step < 2:
            assert_close(trainer.torch_gradients(batch), golden.group(f"grad{step + 1}"), 1e-5)

        totals, after = trainer.totals(batch)
        assert_close(mean_loss(totals), golden["loss"][step], 1e-5)
        np.testing.assert_array_equal(slots.segment + 1, golden["steps"][step])
        np.testing.assert_array_equal(
            after.segment, golden["steps"][step] * ~golden["halted"][step]
        )
        trainer.state = trainer.state._replace(slots=after)
