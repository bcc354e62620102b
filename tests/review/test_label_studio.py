import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd


def annotated(task, **choices):
    result = [{"from_name": name, "type": "choices", "value": {"choices": [value]}} for name, value in choices.items()]
    return task | {"id": 1, "annotations": [{"result": result, "was_cancelled": not choices}]}


def test_tasks_go_out_and_come_back_as_decisions(toy, backbones, command, refusal, tmp_path):
    wrong = [4, 20, 30, 50]
    frame = toy.table(wrong=wrong).assign(photo=toy.folder(tmp_path, 90), text=toy.texts(90))
    frame["label"] = "=<" + frame["label"]
    frame.to_csv("data.csv", index=False)
    command("fit", "data.csv", "--out", "run", "--image-size", 32)
    assert "4 tasks" in command("tasks", "run", "--out", "studio").stdout
    tasks = sorted(json.loads(Path("studio/tasks.json").read_text()), key=lambda task: task["data"]["row"])
    assert [task["data"]["row"] for task in tasks] == wrong
    data, [result] = tasks[0]["data"], tasks[0]["predictions"][0]["result"]
    assert data["image_1"].startswith("data:image/") and data["text_2"] == frame["text"][4]
    assert (data["given"], result["value"]["choices"], data["cells"]["shade"]) == ("=<cow", ["=<bee"], "pale")

    config = {tag.get("name"): tag for tag in ElementTree.parse("studio/config.xml").getroot()}
    assert {tag.get("value")[1:] for tag in config.values() if tag.get("value")} == {
        "verdict",
        "image_1",
        "text_2",
        "cells",
    }
    assert config[result["from_name"]].get("toName") == result["to_name"]
    assert [choice.get("value") for choice in config["label"]] == ["=<ant", "=<bee", "=<cow"]

    assert "no annotations" in refusal("apply", "data.csv", "studio/tasks.json", "--out", "new.csv")
    answers = {"label": "=<bee"}, {"label": "=<ant"}, {"label": "=<ant", "action": config["action"][0].get("value")}, {}
    Path("export.json").write_text(
        json.dumps([annotated(task, **answer) for task, answer in zip(tasks, answers, strict=True)])
    )
    assert "1 kept, 1 relabelled, 1 dropped" in command("apply", "data.csv", "export.json", "--out", "new.csv").stdout
    frame.loc[4, "label"] = "=<bee"
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), frame.drop(30).reset_index(drop=True))

    assert "2 tasks" in command("tasks", "run", "--out", "few", "--top", 2).stdout
    assert "not that of the run" in refusal("tasks", "run", "--out", "other", "--data", "new.csv")
    assert "not empty" in refusal("tasks", "run", "--out", "studio")
