import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from unswayed.progress import showing
from unswayed.research import plots
from unswayed.research.tables import Result


def run(*accuracies):
    return [
        {"epoch": epoch, "agreement": 0.1, "wrong1_true": 0.2, "wrong1_given": 0.7}
        | ({} if accuracy is None else {"test_accuracy": accuracy})
        for epoch, accuracy in enumerate(accuracies, 1)
    ]


RESULTS = [
    Result("ce", "2", [run(0.2, None, 0.4), run(0.4, None, 0.8)]),
    Result("ce", "0.5", [run(0.1, None, 0.3)]),
    Result("tcr", "2"),
]


@pytest.fixture
def drawn(monkeypatch):
    """The first line of points in each panel, and then the others."""
    panels = []

    def save(figure, path, **_):
        panels.extend([line.get_xydata() for line in axes.lines] for axes in figure.axes)
        path.touch()

    monkeypatch.setattr(Figure, "savefig", save)
    return panels


def test_curves_are_means_over_the_tested_epochs(tmp_path, drawn):
    plots.write_curves(RESULTS, tmp_path / "p.png", "", training=True)
    assert [len(panel) for panel in drawn] == [2, 2]
    np.testing.assert_allclose(drawn[0][0], [[1, 30], [3, 60]])
    np.testing.assert_allclose(drawn[0][1], [[1, 10], [2, 10], [3, 10]])


def test_a_sweep_is_ordered_by_number(tmp_path, drawn):
    plots.write_sweep(RESULTS, tmp_path / "p.png", "", "beta")
    np.testing.assert_allclose(drawn[0][0].astype(float), [[0.5, 30], [2, 60]])


def test_probabilities_show_both_classes_of_a_wrong_row(tmp_path, drawn):
    plots.write_probabilities(RESULTS[:1], tmp_path / "p.png", "")
    assert [line[0, 1] for line in drawn[2]] == pytest.approx([20, 70])


def test_a_title_is_not_a_formula(tmp_path):
    with Image.open(plots.write_curves(RESULTS, tmp_path / "p.png", r"$\nonsense$")) as image:
        assert image.format == "PNG"


def test_without_matplotlib(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with showing():
        assert plots.write_curves(RESULTS, tmp_path / "p.png", "") is None
    assert "unswayed[plots]" in capsys.readouterr().err
