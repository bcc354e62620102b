import inspect
import json

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from unswayed import InputError, Recorder
from unswayed.losses import Indexed

TRUTH, WRONG = torch.arange(60) % 3, (4, 50)
LABELS = (TRUTH + torch.isin(torch.arange(60), torch.tensor(WRONG))) % 3


def recorded(labels=LABELS, truth=TRUTH, seen=60):
    recorder, generator = Recorder(60, 3), torch.Generator().manual_seed(0)
    for _ in range(3):
        for index in torch.randperm(seen, generator=generator).split(16):
            logits = 5 * torch.eye(3)[truth[index]] + torch.randn(len(index), 3, generator=generator)
            recorder(logits, labels[index], index)
    return recorder


def test_a_run_becomes_the_files_that_fit_writes(tmp_path, toy):
    recorder = recorded(LABELS.index_fill(0, torch.tensor(7), -100), seen=59)
    folder = recorder.write(tmp_path / "run", classes=toy.classes, ids=[f"r{row}" for row in range(60)])
    table, summary = pd.read_csv(folder / "labels.csv"), json.loads((folder / "summary.json").read_text())
    assert list(table) == ["row", "id", "given", "suggested", "p_wrong", "flagged"]
    assert sorted(table["row"]) == list(range(60)) and table["p_wrong"].dropna().is_monotonic_decreasing
    lines = table.drop(columns="p_wrong").fillna("").set_index("row")
    assert sorted(lines.index[lines["flagged"]]) == [4, 50]
    assert lines.loc[[4, 7, 59]].to_numpy().tolist() == [
        ["r4", "cow", "bee", True],
        ["r7", "", "bee", False],
        ["r59", "", "", False],
    ]
    assert summary["estimated_noise_rate"] == pytest.approx(2 / 58, abs=0.01) and summary["unlabelled_rows"] == 1
    assert "1 rows never reached" in summary["notes"][-1] and "r50" in (folder / "report.html").read_text("utf-8")


def test_a_network_that_memorises_every_label_gives_no_all_clear():
    torch.manual_seed(0)
    truth, wrong = torch.arange(600) % 3, torch.rand(600) < 0.25
    features, labels = torch.randn(600, 40) + 4 * torch.eye(3, 40)[truth], (truth + wrong) % 3
    network, recorder = nn.Sequential(nn.Linear(40, 128), nn.ReLU(), nn.Linear(128, 3)), Recorder(600, 3)
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(40):
        for index in torch.randperm(600).split(100):
            logits = network(features[index])
            recorder(logits, labels[index], index)
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits, labels[index]).backward()
            optimiser.step()
    assert network(features).argmax(1).equal(labels)
    table = recorder.ranking()
    assert wrong[table["row"][: int(wrong.sum())].tolist()].float().mean() > 0.8
    assert table["p_wrong"].mean() > 0.1


def test_the_page_shows_each_kind_of_data(tmp_path, toy):
    def written(data, recorder=None):
        folder = (recorder or recorded()).write(tmp_path / "run", data, overwrite=True)
        return pd.read_csv(folder / "labels.csv").set_index("row"), (folder / "report.html").read_text("utf-8")

    frame = pd.DataFrame({"id": np.arange(60) + 1000, "text": toy.texts(), "label": toy.labels(60, WRONG)})
    frame.to_csv(tmp_path / "data.csv", index=False)
    named = datasets.Dataset.from_pandas(frame).class_encode_column("label")
    for data in (frame, tmp_path / "data.csv", named.add_column("input_ids", [[1, 2]] * 60)):
        table, page = written(data)
        assert table.loc[4].tolist()[:3] == [1004, "cow", "bee"] and frame["text"][4] in page

    normalised = TensorDataset(torch.randn(60, 3, 8, 8), LABELS)
    for data in (Indexed(normalised), datasets.Dataset.from_dict({"image": toy.pictures(), "label": LABELS})):
        assert written(data)[1].count(";base64,") >= 20
    toy.folder(tmp_path / "photos", wrong=WRONG)
    files = ImageFolder(tmp_path / "photos")
    truth = torch.tensor([int(path[-7:-4]) % 3 for path, _ in files.samples])
    table, page = written(files, recorded(torch.tensor(files.targets), truth))
    assert sorted(table["id"][:2].str[-11:]) == ["ant/050.png", "cow/004.png"] and page.count(";base64,") >= 20
    assert sorted(table["suggested"][:2]) == ["bee", "cow"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["a", "b"]}, "3 different names"),
        ({"classes": ["a", "b", "b"]}, "3 different names"),
        ({"classes": ["ant", "bee", "Bee "]}, "3 different names"),
        ({"ids": range(5)}, "5 ids for 60 rows"),
        ({"data": TensorDataset(torch.rand(9, 3, 8, 8), LABELS[:9])}, "9 rows and the run had 60"),
        ({"data": pd.DataFrame({"x": np.sqrt(np.arange(60)), "label": LABELS.sort()[0]})}, "order of the indices"),
        ({"data": "missing.csv"}, "not a table file"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        recorded().write(tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


def test_nothing_is_replaced_unasked(tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    assert [recorded().write().name for _ in range(2)] == ["unswayed-labels", "unswayed-labels-2"]
    (tmp_path / "unswayed-labels-2" / "mine.txt").touch()
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        recorded().write("unswayed-labels")
    with pytest.raises(InputError, match="other files"):
        recorded().write("unswayed-labels-2", overwrite=True)
    with pytest.raises(InputError, match="each training batch"):
        Recorder(60, 3).write("empty")
    assert snapshot(tmp_path) == before


def test_batch_positions_are_refused():
    recorder = Recorder(60, 3)
    with pytest.raises(InputError, match="positions in the batch"):
        for labels in LABELS.split(10):
            recorder(torch.zeros(10, 3), labels, torch.arange(10))


@pytest.mark.parametrize("inputs", [torch.rand(60, 64), torch.arange(240).view(60, 4), torch.ones(60)])
def test_rows_that_cannot_be_shown_are_still_ranked(tmp_path, inputs):
    folder = recorded().write(tmp_path / "run", TensorDataset(inputs, LABELS))
    assert sorted(pd.read_csv(folder / "labels.csv").query("flagged")["row"]) == list(WRONG)


def test_signatures_can_be_inspected():
    assert list(inspect.signature(Recorder.ranking).parameters) == ["self", "classes", "ids"]
