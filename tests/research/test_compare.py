import numpy as np
import pandas as pd
import pytest

from unswayed.learners.head import HeadLearner
from unswayed.research.compare import compare


@pytest.fixture
def fits(monkeypatch):
    """The (inputs, labels, method) of each training."""
    calls, fit = [], HeadLearner.fit

    def record(self, array, evidence, method, *others):
        calls.append((array, evidence.labels, method))
        return fit(self, array, evidence, method, *others)

    monkeypatch.setattr(HeadLearner, "fit", record)
    return calls


@pytest.fixture
def no_curves(monkeypatch):
    monkeypatch.setattr("unswayed.research.compare.write_curves", lambda *arguments: None)


def test_methods_share_each_seeds_noise_and_the_test_rows_stay_clean(command, toy, fits, tmp_path):
    toy.table().to_csv("train.csv")
    toy.table(30, seed=1).to_csv("test.csv")
    options = "--methods ce,gce --noise symmetric:0.2 --seeds 2 --epochs 10 --test test.csv"
    assert "100.00 ± 0.00" in command("compare", "train.csv", *options.split()).stdout
    first, same, second, _ = (labels for _, labels, _ in fits)
    assert (first == same).all() and (first != second).any()
    sheet = pd.read_csv("unswayed-compare/table.csv")
    assert sheet[["row", "runs"]].to_numpy().tolist() == [["ce", 2], ["gce", 2]]
    assert sheet["noise_rate"][0] == pytest.approx(100 * np.mean([first, second] != np.arange(90) % 3), abs=0.01)
    assert {path.name for path in (tmp_path / "unswayed-compare").iterdir()} == {"table.csv", "table.md", "curves.png"}


def test_held_out_rows_have_no_copy_in_training(toy, fits, no_curves, tmp_path):
    comparison = compare(pd.concat([toy.table(45)] * 2), ["ce"], seeds=1, epochs=1, out=tmp_path / "out")
    assert "18 held-out rows" in comparison.table
    assert np.unique(fits[0][0], axis=0, return_counts=True)[1].tolist() == [2] * 36


def test_an_option_for_one_method_wins_over_one_for_all(table, fits, no_curves, tmp_path):
    options = {"TCR+psdr.psdr_alpha": "3", "psdr-alpha": "2", "tcr.beta": "0.3"}
    compare(table, ["ce", "ce+psdr", "tcr+psdr"], options=options, seeds=1, epochs=1, out=tmp_path / "out")
    assert [method.options for *_, method in fits] == [{}, {"psdr_alpha": 2}, {"psdr_alpha": 3, "beta": 0.3}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods ce,tcrr", "Did you mean 'tcr'"),
        ("--methods ,", "Name the methods"),
        ("--methods ce,tcr --option ce.beta=1", "Did you mean 'tcr.beta'"),
        ("--methods ce --noise symetric:0.4", "Did you mean 'symmetric'"),
        ("--methods ce --noise open-set:0.4", "outside the data"),
        ("--methods ce --noise symmetric:0.4 --votes shade", "give away"),
    ],
)
def test_refusals(options, message, refusal, table):
    assert message in refusal("compare", table, *options.split())


def test_files_put_in_the_folder_meanwhile_survive(command, table, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.setattr("unswayed.research.compare.write_curves", lambda *_: (tmp_path / "out" / "mine").touch())
    command("compare", table, "--methods", "ce", "--seeds", 1, "--epochs", 1, "--out", "out", status=1)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine"]
