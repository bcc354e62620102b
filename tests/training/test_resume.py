import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from unswayed import fit, load
from unswayed.audit.evidence import Evidence
from unswayed.data.views import ImageInputs
from unswayed.errors import InputError
from unswayed.methods import METHODS, MethodChoice, Task
from unswayed.training import checkpoint as module
from unswayed.training import snapshot
from unswayed.training.checkpoint import Checkpoint
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer, train

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 3, 5, 5), np.uint8)
LABELS = np.r_[np.arange(22) % 3, -1, -1]
RECIPE = Recipe(7, 12, "adamw", 0.02, schedule="cosine", precision="float32")
STEP = Trainer.step
VARIANTS = [(name + "+psdr", {}) for name in METHODS] + [("mentornet", {"mentor": "data-driven"}), ("tcr", {})]


def network():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(36, 3)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


TASK = Task(ImageInputs(torch.tensor(PIXELS), 1, True), torch.tensor(LABELS), 3, network, torch.arange(24) < 4)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens the test's checkpoint, which is written at every chance."""
    monkeypatch.setattr(module, "_SECONDS_BETWEEN", {"epochs": 0, "steps": 0})
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def open_it(pixels=PIXELS, labels=LABELS, trusted=None, seed=0):
        ids = np.array([f"{row}.png" for row in range(len(labels))])
        found = Checkpoint(tmp_path / "run.checkpoint", {"seed": seed}, pixels, Evidence(labels, 3, trusted), ids)
        found.load()
        return found

    return open_it


@pytest.fixture
def stop_every(monkeypatch):
    """Interrupts training halfway through every so-manieth step. Returns the list of steps begun."""

    def install(period, error=KeyboardInterrupt):
        begun, step = [], Trainer.step

        def interrupted(self, *rows):
            begun.append(result := step(self, *rows))
            if len(begun) % period == 0:
                raise error
            return result

        monkeypatch.setattr(Trainer, "step", interrupted)
        return begun

    return install


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_a_run_stopped_again_and_again_equals_the_unbroken_one(name, options, opened, stop_every, monkeypatch):
    # So that these few rows have neighbours.
    monkeypatch.setattr("unswayed.methods.neighbours.VOTERS", 3)
    choice = MethodChoice.parse(name, options)
    whole, resumed = train(TASK, choice, RECIPE, 0), None
    begun = stop_every(4)
    while resumed is None and len(begun) < 60:
        try:
            resumed = train(TASK, choice, RECIPE, 0, checkpoint=opened())
        except KeyboardInterrupt:
            continue
    assert len(begun) > 14
    assert resumed.history == whole.history
    assert resumed.method.facts == whole.method.facts
    assert resumed.record.equal(whole.record)
    assert resumed.predict().equal(whole.predict())


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            {"labels": np.where(np.arange(24) == 5, 0, LABELS)},
            "the label of 1 of its rows changed, first that of '5.png'",
        ),
        (
            {"pixels": PIXELS[[*range(7), 8, 7, *range(9, 24)]]},
            "the input of 2 of its rows changed, first that of '7.png'",
        ),
        ({"trusted": np.arange(24) == 3}, "the trusted mark of 1 of its rows changed, first that of '3.png'"),
        ({"pixels": PIXELS[:20], "labels": LABELS[:20]}, "from 24 rows to 20"),
        ({"seed": 1}, "its seed changed from 0 to 1"),
    ],
)
def test_another_runs_checkpoint_is_refused_by_name(opened, change, named):
    opened().save("run", {})
    with pytest.raises(InputError, match=named):
        opened(**change)


def test_a_full_disk_keeps_the_last_checkpoint(opened, monkeypatch, tmp_path):
    def full(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    opened().save("run", {"epoch": 3})
    monkeypatch.setattr(module, "save_file", full)
    with pytest.raises(InputError, match=r"No space left.*is kept"):
        opened().save("run", {"epoch": 4})
    assert opened().states == {"run": {"epoch": 3}}
    assert [path.name for path in tmp_path.iterdir()] == ["run.checkpoint"]


def test_a_loss_that_stops_being_finite_keeps_the_last_good_checkpoint(opened):
    def poison(run):
        run.recipe = replace(run.recipe, rate=float("inf") if len(run.history) == 2 else 0.02)
        return {}

    with pytest.raises(InputError, match=r"finite in epoch 3.*checkpoint is kept"):
        train(TASK, MethodChoice.parse("ce"), RECIPE, 0, poison, opened())
    state = opened().states["run"]
    assert len(state["history"]) == 2
    assert all(weight.isfinite().all() for weight in state["networks"][0].values())


def test_a_file_moved_to_another_class_is_the_one_named(opened):
    opened().save("run", {})
    order = np.r_[0:3, 4:11, 3, 11:24]
    with pytest.raises(InputError, match=r"the label of 1 of its rows changed, first that of '10\.png'"):
        opened(PIXELS[order], np.where(order == 3, 1, LABELS[order]))


def test_a_damaged_or_later_checkpoint_is_refused(opened, monkeypatch):
    checkpoint = opened()
    with monkeypatch.context() as patch:
        patch.setattr(module, "FORMAT", module.FORMAT + 1)
        checkpoint.save("run", {})
    with pytest.raises(InputError, match="newer unswayed"):
        opened()
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        opened()


@pytest.mark.parametrize("version", [1, 2])
def test_only_format_1_takes_two_views_for_the_default(version, opened, stop_every, monkeypatch, toy, tmp_path):
    toy.folder(tmp_path / "photos")
    run = partial(fit, tmp_path / "photos", out=tmp_path / "run", train="scratch", epochs=6, image_size=8, resume=True)
    stop_every(5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "FORMAT", version)
        run(options={"psdr_alpha": 1})
    monkeypatch.setattr(Trainer, "step", STEP)
    if version == 1:
        earlier = fit(
            tmp_path / "photos",
            train="scratch",
            epochs=6,
            image_size=8,
            options={"psdr_alpha": 1},
            out=tmp_path / "whole",
        )
        assert run().summary["training"]["history"][:2] == earlier.summary["training"]["history"][:2]
    else:
        with pytest.raises(InputError, match=r"its option psdr_alpha changed from 1\.0 to 0\.0"):
            run()


@pytest.mark.parametrize(("version", "network"), [(1, "small"), (2, "small"), (3, "small"), (3, "small-wide")])
def test_a_run_ends_with_the_network_that_it_began_with(
    version, network, opened, stop_every, monkeypatch, toy, tmp_path
):
    toy.folder(tmp_path / "photos")
    run = partial(fit, tmp_path / "photos", train="scratch", epochs=4, image_size=8)
    whole = run(out=tmp_path / "whole", backbone=network)
    threshold, wide = "unswayed.learners.scratch._ROWS_FOR_WIDE", network == "small-wide"
    monkeypatch.setattr(threshold, 60 if wide else 61)
    stop_every(5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "FORMAT", version)
        if version < 3:
            patch.setattr(module, "packed", lambda run: snapshot.packed({k: run[k] for k in run.keys() - {"choices"}}))
        run(out=tmp_path / "run")
    monkeypatch.setattr(Trainer, "step", STEP)
    monkeypatch.setattr(threshold, 61 if wide else 60)
    resumed = run(out=tmp_path / "run", resume=True)
    assert resumed.summary["training"]["network"] == network
    assert resumed.labels.equals(whole.labels)
    assert load(tmp_path / "run").learner.network[-1][-1].in_features == (256 if wide else 128)


_LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["tensor", "dict"])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(_LEAVES, inner)))
def test_any_plain_state_survives_packing(state):
    assert repr(snapshot.unpacked(*snapshot.packed(state))) == repr(state)
