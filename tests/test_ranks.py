"""Real processes over gloo."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from unswayed import InputError, fit

pytestmark = pytest.mark.usefixtures("on_cpu")

EVERY_METHOD = """
from dataclasses import replace
from unittest.mock import patch

import torch
from torch import nn
from unswayed import ranks
from unswayed.data.views import ImageInputs
from unswayed.methods import METHODS, MethodChoice, Task, neighbours
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import train


def network():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.BatchNorm1d(36), nn.Linear(36, 3)
    return nn.Sequential(*layers)


@ranks.on_devices(list)
def records(devices):
    pixels = torch.randint(256, (27, 3, 5, 5), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    labels = torch.where(torch.arange(27) < 26, torch.arange(27) % 3, -1)
    task = Task(ImageInputs(pixels, 1, True), labels, 3, network, torch.arange(27) < 4)
    recipe, found = Recipe(3, 13, rate=0.02, precision="float32"), {}
    for name in [*METHODS, "coteaching+psdr", "mixup+psdr"]:
        run = train(task, MethodChoice.parse(name, {"noise_rate": 0.4} if "cot" in name else {}), recipe, 0)
        found[name] = torch.stack([run.record, run.predict()])
    with patch.multiple(neighbours, VOTERS=3, _FULL_COMPANY=5):
        run = train(task, MethodChoice.parse("auto"), replace(recipe, epochs=6), 0)
    assert run.method.neighbours.recent
    return ranks.from_all(found | {"neighbours": run.record})


@ranks.on_devices(list)
def one_fails(devices):
    if ranks.rank():
        raise OSError("its disk is gone")
    ranks.from_all(None)
"""


@pytest.fixture(autouse=True)
def without_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    (tmp_path / "rank_jobs.py").write_text(EVERY_METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__("rank_jobs")


@pytest.fixture
def photos(tmp_path):
    generator = np.random.default_rng(0)
    for row in range(41):
        pixels = generator.integers(0, 128, (8, 8, 3), np.uint8)
        pixels[..., row % 2] += 100
        (folder := tmp_path / "photos" / "ab"[(row + (row < 4)) % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{row}.png")
    (tmp_path / "photos" / "b" / "broken.png").write_bytes(b"no picture")
    return tmp_path / "photos"


def p_wrong(run):
    return pd.read_csv(run / "labels.csv").sort_values("row")["p_wrong"].to_numpy()


def test_two_processes_give_the_result_of_one_for_every_method(jobs):
    (alone,), (first, second) = jobs.records(devices=1), jobs.records(devices=2)
    for name, expected in alone.items():
        assert first[name].equal(second[name]), name
        assert (first[name] - expected).abs().max() < 1e-4, name


def test_another_processs_failure_is_reported(jobs):
    with pytest.raises(ChildProcessError, match="its disk is gone"):
        jobs.one_fails(devices=2)


def test_encoding_is_shared_out_and_gives_the_same_run(photos, tiny, tmp_path):
    options = {"backbone": str(tiny.vit), "precision": "float32"}
    two = fit(photos, out=tmp_path / "two", devices=2, **options)
    one = fit(photos, out=tmp_path / "one", **options)
    assert (two.summary["newly_encoded"], one.summary["newly_encoded"]) == (41, 0)
    assert (two.summary["settings"]["devices"], one.summary["settings"]["devices"]) == (2, 1)
    assert two.summary["skipped"] == one.summary["skipped"] != []
    assert p_wrong(two.out) == pytest.approx(p_wrong(one.out), abs=1e-4, nan_ok=True)


def test_more_devices_than_there_are_is_refused(photos):
    with pytest.raises(InputError, match="Lower --devices"):
        fit(photos, devices=1000)


def test_two_torchrun_agents_write_one_run(photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    agents = []
    for node in range(2):
        (tmp_path / f"node{node}").mkdir()
        launcher = (
            f"-m torch.distributed.run --nnodes 2 --node-rank {node} --master-addr 127.0.0.1 --master-port {port}"
        )
        job = ["-m", "unswayed", "fit", photos, *["--train", "scratch", "--epochs", "2", "--precision", "float32"]]
        environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
        command = [sys.executable, *launcher.split(), *job, "--out", "run"]
        agents.append(subprocess.Popen(command, cwd=tmp_path / f"node{node}", env=environment, stdout=subprocess.PIPE))
    try:
        one = fit(photos, out=tmp_path / "one", train="scratch", epochs=2, precision="float32")
        printed = [agent.communicate(timeout=300)[0] for agent in agents]
    finally:
        for agent in agents:
            agent.terminate()
    assert [agent.returncode for agent in agents] == [0, 0]
    assert b"Done" in printed[0] and not printed[1]
    assert not list((tmp_path / "node1").iterdir())
    summary = json.loads((tmp_path / "node0" / "run" / "summary.json").read_text())
    assert summary["settings"]["devices"] == 2
    losses = [[epoch["loss"] for epoch in side["training"]["history"]] for side in (summary, one.summary)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_killed_command_resumes_to_the_unbroken_result(photos, tmp_path, command, refusal):
    job = ["fit", str(photos), "--train", "scratch", "--epochs", "30", "--out"]
    eager = "from unswayed.training import checkpoint as c; c._SECONDS_BETWEEN['epochs'] = 0; import unswayed.__main__"
    with subprocess.Popen([sys.executable, "-c", eager, *job, tmp_path / "run"]) as process:
        while process.poll() is None and not (tmp_path / "run.checkpoint").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "run").exists()
    assert "its seed changed from 0 to 1" in refusal(*job, "run", "--resume", "--seed", "1")
    assert "done already" in command(*job, "run", "--resume").output
    command(*job, "whole")
    assert not (tmp_path / "run.checkpoint").exists()
    for name in "labels.csv", "model/network.safetensors":
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
