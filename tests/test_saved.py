"""Exports, fine-tuning, imports from PyTorch, and folders of released format versions."""

import json
import pickle
import shutil
import zipfile

import jax
import numpy as np
import pytest
import yaml
from harness import (
    ROOT,
    Golden,
    assert_close,
    config,
    csv_text,
    generated,
    settings_for,
    write_built_arc,
)

import sr2_jax
from sr2_jax import UserError
from sr2_jax.model import torch_names
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.torch_archive import read_archive
from sr2_jax.tasks.arc.toys import toy_tasks


def weights(path):
    return jax.device_get(sr2_jax.load(path).variables)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "private.csv").write_text(csv_text("sudoku", generated("sudoku", 40)))
    sr2_jax.train(
        config(overrides={"data.path": str(folder / "private.csv"), "model.m": 3}), folder / "run"
    )
    return folder / "run"


def test_an_export_is_the_runs_model_and_names_no_path(run, tmp_path):
    export = sr2_jax.export(run, tmp_path / "export")
    assert sorted(f.name for f in export.iterdir()) == [
        "config.json",
        "model.safetensors",
        "results.json",
    ]
    assert_close(weights(export), weights(run), 0)
    assert not any(str(run.parent).encode() in file.read_bytes() for file in export.iterdir())

    saved = json.loads((export / "results.json").read_text())
    again = sr2_jax.evaluate(export, data=run.parent / "private.csv")
    assert [again[key] for key in ("n", "loss", "updates")] == [4, saved["loss"], 16]
    with pytest.raises(UserError, match="--data"):
        sr2_jax.evaluate(export)
    with pytest.raises(UserError, match="not empty"):
        sr2_jax.export(run, export)
    with pytest.raises(UserError, match="init_from"):
        sr2_jax.train(config(), export)
    (export / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        sr2_jax.load(export)


def test_fine_tuning_starts_from_the_weights_and_outlives_its_source(run, tmp_path):
    export = sr2_jax.export(run, tmp_path / "export")
    frozen = {"init_from": str(export), "optimizer.lr": 0.0, "optimizer.table_lr": 0.0}
    assert sr2_jax.train(config(overrides=frozen), tmp_path / "tuned")["departures"]["model.m"] == 3
    assert_close(weights(tmp_path / "tuned"), weights(run), 1e-6)

    for change, message in (
        ({"model.heads": 4}, "model.heads=2"),
        ({"method": "hrm"}, "does not fit"),
    ):
        with pytest.raises(UserError, match=message):
            sr2_jax.train(config(overrides=frozen | change), tmp_path / "other")
    with pytest.raises(UserError, match="a sudoku model"):
        sr2_jax.train(config(overrides=frozen, task="maze"), tmp_path / "other")
    shutil.rmtree(export)
    longer = config(overrides=frozen | {"train.updates": 18})
    assert sr2_jax.train(longer, tmp_path / "tuned")["updates"] == 18


@pytest.mark.parametrize("name", ["sr2_sudoku", "hrm", "trm"])
def test_an_imported_checkpoint_gives_the_golden_logits(shared, tmp_path, name):
    golden = Golden(shared, name)
    model = sr2_jax.load(sr2_jax.import_torch(shared / f"golden/{name}_checkpoint", tmp_path))
    logits = model.trace(golden["inputs"][0], identifiers=golden["puzzle_identifiers"][0])
    expected = golden["final_ema_logits"] if name == "sr2_sudoku" else golden["logits"][:1]
    assert_close(logits[: len(expected)], expected, 1e-4)


def write_checkpoint(folder, weights, arch):
    torch = pytest.importorskip("torch")
    named = {f"_orig_mod.model.inner.{k}": torch.tensor(np.array(w)) for k, w in weights.items()}
    torch.save(named, folder / "step_5")
    (folder / "all_config.yaml").write_text(yaml.dump({"arch": arch}))
    return folder / "step_5"


@pytest.mark.parametrize(("name", "module"), [("trm_mlp", "x.trm@T"), ("sr2_halting", "hrm.sr2@H")])
def test_the_other_golden_models_import(shared, tmp_path, name, module):
    golden = Golden(shared, name)
    checkpoint = write_checkpoint(tmp_path, golden.group("init"), golden.about | {"name": module})
    model = sr2_jax.load(sr2_jax.import_torch(checkpoint, tmp_path / "imported"))
    logits = model.trace(golden["inputs"][0], identifiers=golden["puzzle_identifiers"][0])
    assert_close(logits[0], golden["logits"][0], 1e-4)


def test_an_arc_checkpoint_of_an_unusual_shape_imports_with_its_variants(tmp_path):
    write_built_arc(tmp_path, toy_tasks(3, 6, scored=True))
    shape = {"model.cycles": 3, "model.blocks": 1, "model.high_blocks": 2, "model.m": 1}
    shape |= {"model.rotary": False, "model.learned_positions": True, "model.n": 1}
    network = build_network(settings_for("hrm,smoke", shape, "arc1"), 900, table_rows=7)
    variables = jax.device_get(jax.jit(network.initial_variables)(0))
    arch = {"name": "hrm.hrm_act_v1@H", "hidden_size": 32, "num_heads": 2, "halt_max_steps": 1}
    arch |= {"H_cycles": 3, "L_cycles": 1, "H_layers": 2, "L_layers": 1, "pos_encodings": "learned"}
    checkpoint = write_checkpoint(tmp_path, torch_names.to_torch(variables, torch_names.HRM), arch)
    with pytest.raises(UserError, match="needs --data"):
        sr2_jax.import_torch(checkpoint, tmp_path / "imported")

    imported = sr2_jax.import_torch(checkpoint, tmp_path / "imported", tmp_path)
    assert_close(weights(imported), variables, 0)
    assert sr2_jax.load(imported).network.method == network.method
    found = sr2_jax.evaluate(imported)
    assert (found["task"], found["n"], found["mean_segments"]) == ("arc1", 3, 2)


def test_an_import_is_scored_and_trained_on(shared, tmp_path):
    imported = sr2_jax.import_torch(
        shared / "golden/sr2_sudoku_checkpoint/step_12", tmp_path / "in"
    )
    found = sr2_jax.evaluate(imported, data=shared / "data/sudoku-extreme", limit=4)
    assert (found["recipe"], found["updates"], found["segments"], found["n"]) == (
        "imported",
        12,
        4,
        4,
    )
    tuned = sr2_jax.train(config(overrides={"init_from": str(imported)}), tmp_path / "on")
    assert tuned["params"] == found["params"]


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ({"hidden_size": 64}, r"embed_tokens.embedding_weight is \(11, 32\)"),
        ({"L_layers": 3}, "L_level.layers.2.* is missing"),
        ({"H_layers": 1}, "no place for the weight H_level.layers.1"),
        ({"rope_theta": 500}, "arch.rope_theta"),
        ({"name": "other@Model"}, "arch.name"),
        ({"pos_encodings": "learned"}, "embed_pos"),
        ({"num_heads": "eight"}, "model.heads"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(shared, tmp_path, arch, message):
    shutil.copyfile(shared / "golden/hrm_checkpoint/step_0", tmp_path / "step_0")
    settings = yaml.safe_load((shared / "golden/hrm_checkpoint/all_config.yaml").read_text())
    (tmp_path / "all_config.yaml").write_text(yaml.dump({"arch": settings["arch"] | arch}))
    with pytest.raises(UserError, match=message):
        sr2_jax.import_torch(tmp_path, tmp_path / "imported")
    assert not (tmp_path / "imported").exists()


def test_a_checkpoints_code_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with zipfile.ZipFile(tmp_path / "step_1", "w") as archive:
        archive.writestr("step_1/data.pkl", pickle.dumps({"model": Touch()}))
    with pytest.raises(UserError, match="code and not a weight"):
        read_archive(tmp_path / "step_1")
    assert not (tmp_path / "touched").exists()


def test_archives_as_pytorch_writes_them(tmp_path):
    torch = pytest.importorskip("torch")
    base = torch.arange(24.0).reshape(4, 6)
    tensors = {"view": base.T[1:, ::2], "half": base.bfloat16(), "count": torch.tensor(3)}
    tensors |= {"parameter": torch.nn.Parameter(base), "buffer": torch.nn.Buffer(base + 1)}
    torch.save(tensors, tmp_path / "step_1")
    found = read_archive(tmp_path / "step_1")
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(np.float32(found[name]), tensor.detach().float().numpy())


def test_format_version_1_opens_and_resumes(tmp_path):
    """The archive is never made again: every later version must open it as it is."""
    shutil.unpack_archive(ROOT / "tests/formats/version1.zip", tmp_path)
    saved = json.loads((tmp_path / "run/results.json").read_text())
    for name in ("run", "export"):
        found = sr2_jax.evaluate(tmp_path / name, data=tmp_path / "puzzles.csv")
        assert found["loss"] == pytest.approx(saved["loss"], abs=1e-4) and found["updates"] == 4
    own = {"model.width": 8, "model.inner": 8, "halting.rule": "positive", "train.updates": 6}
    longer = config(overrides=own | {"data.path": str(tmp_path / "puzzles.csv")})
    assert sr2_jax.train(longer, tmp_path / "run")["updates"] == 6
