import json

import pandas as pd
from sklearn.datasets import load_digits

from unswayed import fit


def test_the_demo_reports_what_its_runs_found(command, refusal, tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.research.demo.fit", lambda data, **options: fit(data, **options | {"epochs": 1}))
    output, folder, truth = command("demo").stdout, tmp_path / "unswayed-demo", load_digits().target
    labels = pd.read_csv(folder / "run" / "labels.csv")
    wrong = labels["given"] != truth[labels["id"].str[2:6].astype(int)]
    assert 0.3 < wrong.mean() < 0.5
    assert (
        f"Of the {wrong.sum()} labels made wrong on purpose, the flags caught {sum(wrong & labels.flagged)}." in output
    )
    assert all(int(path.parent.name) == truth[int(path.stem)] for path in folder.glob("digits/test/*/*"))
    plain = json.loads((folder / "plain" / "summary.json").read_text())
    assert plain["settings"]["method"] == "ce" and f"plain training  {plain['test_accuracy']:.1%}" in output
    assert "not empty" in refusal("demo", "--out", folder / "run")
