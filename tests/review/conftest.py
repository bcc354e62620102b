import numpy as np
import pytest

from unswayed.data.reading import read_dataset
from unswayed.data.writing import write_csv
from unswayed.review.decisions import blank_decisions


@pytest.fixture
def decide(tmp_path):
    """Writes DECISIONS.csv as the page does, from {row: "keep", "drop" or a new label}."""

    def decide(data, choices, **options):
        dataset, rows = read_dataset(data, **options), np.array(list(choices))
        given = dataset.labels.iloc[rows].tolist()
        table = blank_decisions(rows, [dataset.ids[row] for row in rows], given, len(dataset), dataset)
        table["action"] = [choice if choice in ("keep", "drop") else "relabel" for choice in choices.values()]
        table["label"] = ["" if choice in ("keep", "drop") else choice for choice in choices.values()]
        write_csv(table, tmp_path / "DECISIONS.csv")
        return tmp_path / "DECISIONS.csv"

    return decide
