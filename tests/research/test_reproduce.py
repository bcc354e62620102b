import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

from unswayed.cli.reproduce import reproduce
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.image import ImageEncoder
from unswayed.errors import InputError
from unswayed.models.papers import PAPER_NETWORKS, Normalise
from unswayed.research import plots, recipes, runs
from unswayed.research.runs import Runner


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    def build(classes):
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, classes))

    for name in PAPER_NETWORKS:
        monkeypatch.setitem(PAPER_NETWORKS, name, build)


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_binary, toy_cifar):
    folder = tmp_path_factory.mktemp("data")
    write_binary(folder / "cifar10", 10)
    write_binary(folder / "cifar100", 100)
    labels = toy_cifar(10)[0][1]
    lines = [f"{a},{a},{(a + (row < 50)) % 10}" for row, a in enumerate(labels)]
    (folder / "cifar10" / "noisy_labels.csv").write_text("\n".join(["aggregate,random1,worst", *lines]))
    return folder


@pytest.fixture
def command(data, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "_write", lambda *arguments: None)

    def invoke(line, folder=data):
        arguments = ["--scale", "reduced", "--epochs", "2", "--out", tmp_path / "out", *line.split()]
        arguments += ["--data", folder] if folder else []
        return CliRunner().invoke(reproduce, list(map(str, arguments)), catch_exceptions=False).output

    return invoke


def settings_of(recipe, pattern, **changes):
    (cell,) = recipes.load(recipe, "reduced").select([pattern])
    return replace(cell.settings, **{"epochs": 2} | changes)


def given_to_training(monkeypatch, data, settings):
    calls, train = [], runs.train
    monkeypatch.setattr(runs, "train", lambda *arguments: calls.append(arguments) or train(*arguments))
    record = Runner(data).run(settings, 0)
    return calls[-1][0], calls[-1][1], record


def test_runs_are_skipped_and_shared_and_the_table_is_labelled(command, tmp_path):
    output = command("both-papers --only tcr/symmetric-40")
    assert "0 of 1 runs are finished. Expected time" in output and "Not the paper's recipe" in output
    (first,) = (tmp_path / "out").glob("runs/*/*.json")
    content = first.read_bytes()
    assert "1 of 3 runs" in command("tcr-table1 --only cifar10/tcr/symmetric-40 --seeds 3")
    assert "1 of 1 runs" in command("both-papers --only tcr/symmetric-40")
    assert first.read_bytes() == content
    lines = list(csv.DictReader((tmp_path / "out/both-papers.reduced-2-epochs.csv").read_text().splitlines()))
    (line,) = (line for line in lines if line["status"] == "run")
    last = [json.loads(path.read_bytes())["history"][-1]["test_accuracy"] for path in first.parent.iterdir()]
    assert (len(lines), line["scale"], line["runs"], line["paper"]) == (14, "reduced-2-epochs", "3", "90.50")
    assert float(line["last_mean"]) == pytest.approx(100 * np.mean(last), abs=0.01)
    first.write_bytes(content[:50])
    assert "2 of 3 runs" in command("both-papers --only tcr/symmetric-40 --seeds 3 --dry-run")


def test_other_data_or_settings_are_other_runs(command, tmp_path, write_binary):
    cell = "tcr-table1 --only cifar10/ce/clean"
    command(cell)
    assert "1 of 1 runs" in command(cell, write_binary(tmp_path / "copy", 10))
    assert "0 of 1 runs" in command(cell, write_binary(tmp_path / "other", 10, seed=1))
    assert "0 of 1 runs" in command(f"{cell} --rows 50")


def test_a_dry_run_downloads_and_writes_nothing(command, tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.research.datasets.cifar.download", None)
    assert "cifar10/tcr/open-set-40  1 to run" in command("tcr-table3 --only tcr --dry-run", None)
    assert not (tmp_path / "out").exists()


def test_a_failed_run_does_not_stop_the_rest(command, tmp_path, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, s, seed: run(self, s if seed else replace(s, rate=1e30), seed))
    with pytest.raises(InputError, match=r"1 of 2 runs failed.*seed 0"):
        command("both-papers --only ce/patrini-40 --seeds 2")
    assert [path.name for path in (tmp_path / "out").glob("runs/*/*")] == ["seed1.json"]


def test_every_row_of_every_cifar_recipe_trains(data):
    runner, names = Runner(data), [name for name in recipes.titles() if name != "tcr-table4"]
    rows = {(name, c.row): c.settings for name in names for c in recipes.load(name, "reduced", epochs=2).cells}
    for settings in rows.values():
        assert runner.expected_seconds(settings) > 0
        assert 0 <= runner.run(settings, 0)["history"][-1]["test_accuracy"] <= 1


def test_a_run_learns_repeats_and_traces_rows(data):
    settings = settings_of("tcr-figure6", "ce", epochs=25, test_every=10, batch_size=50, augment=False)
    history = Runner(data).run(settings, 0)["history"]
    assert history == Runner(data).run(settings, 0)["history"]
    assert [entry["epoch"] for entry in history if "test_accuracy" in entry] == [10, 20, 25]
    last = history[-1]
    assert last["test_accuracy"] > 0.75 > last["agreement"]
    assert last["wrong1_true"] > last["wrong1_given"] and last["right1_true"] == last["right1_given"]
    assert all(f"{name}_true" in last for name in plots.TRACED_ROWS)


def test_what_methods_are_told(data, toy_cifar, monkeypatch):
    true = torch.from_numpy(toy_cifar(10)[0][1])
    task, method, record = given_to_training(monkeypatch, data, settings_of("psdr-table1", "mentornet/symmetric-50"))
    assert method.options["noise_rate"] == record["noise_rate"] == int((task.labels != true).sum()) / 200
    assert task.trusted.sum() == 20 and (task.labels == true)[task.trusted].all()
    plain, _, _ = given_to_training(monkeypatch, data, settings_of("psdr-figure5", "ce-no-augmentation"))
    assert plain.trusted is None and plain.labels.equal(task.labels)
    assert plain.inputs.views(true, 1)[0].equal(plain.inputs.plain(true))
    _, method, _ = given_to_training(monkeypatch, data, settings_of("tcr-table1", "forward/patrini-40"))
    assert method.options["matrix"][9][1] == 0.4
    task, _, record = given_to_training(monkeypatch, data, settings_of("cifar10n", "ce/worst"))
    assert record["noise_rate"] == 0.25 and (task.labels != true).sum() == 50


def test_clothing_trains_three_epochs_from_disk(clothing, tmp_path, monkeypatch):
    features = [Normalise([0.5] * 3, [0.5] * 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    monkeypatch.setattr(Backbone, "find", lambda name: Backbone(name, tmp_path))
    monkeypatch.setattr(ImageEncoder, "network", lambda self: nn.Sequential(*features))
    arguments = ["tcr-table4", "--only", "tcr", "--data", str(clothing), "--out", str(tmp_path / "out")]
    assert "(paper 72.54)" in CliRunner().invoke(reproduce, arguments, catch_exceptions=False).output
    (path,) = (tmp_path / "out").glob("runs/*/seed0.json")
    record = json.loads(path.read_bytes())
    assert len(record["history"]) == 3 and record["noise_rate"] is None
    assert (tmp_path / "out/tcr-table4.full.png").exists()


def test_listing_the_recipes_imports_no_torch():
    code = "import sys; from unswayed.cli.reproduce import reproduce as r; r([], standalone_mode=False); "
    output = subprocess.check_output([sys.executable, "-c", code + "print('torch' in sys.modules)"], text=True)
    assert [line.split()[0] for line in output.splitlines()] == [*recipes.titles(), "False"]
