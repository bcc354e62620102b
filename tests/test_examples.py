"""The examples run as they stand, and a plugin works throughout the command."""

import json
import re
import runpy
import sys
from importlib import invalidate_caches
from pathlib import Path

import pandas as pd
import pytest

from unswayed.methods import METHODS
from unswayed.models.registry import NETWORKS

EXAMPLES = Path(__file__).parents[1] / "examples"
PLUGIN = "--plugin", EXAMPLES / "custom_method.py"


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    """Returns a function that undoes what plugins did, as a new process would. It is also called afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(METHODS), dict(NETWORKS)

    def forget():
        for registry, entries in zip((METHODS, NETWORKS), before, strict=True):
            registry.clear()
            registry.update(entries)
        for name in ("custom_method", "mine"):
            sys.modules.pop(name, None)

    yield forget
    forget()


@pytest.mark.filterwarnings("ignore:::lightning", "ignore:'pin_memory'")
@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_learns_despite_its_wrong_labels(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert float(re.search(r"Test accuracy: (\S+)", printed)[1]) > 0.83
    for folder in re.findall(r"Ranked labels: (\S+)", printed):
        assert 0.15 < pd.read_csv(Path(folder, "labels.csv"))["flagged"].mean() < 0.4


def test_a_plugins_method_is_listed_checked_and_compared(command, table):
    assert "margin=0.5" in command(*PLUGIN, "methods").output
    lines = command(*PLUGIN, "check", "capped", "two-layers").output.splitlines()
    assert {tuple(line.split()[:2]) for line in lines} == {("ok", n) for n in ("capped", "capped+psdr", "two-layers")}
    options = "--methods", "ce,capped+psdr", "--option", "margin=1", "--seeds", 1, "--epochs", 2
    assert "capped+psdr" in command(*PLUGIN, "compare", table, *options).stdout


def test_a_model_with_a_plugins_network_never_imports_it(command, refusal, forget_plugins, toy, tmp_path):
    toy.folder(tmp_path / "photos", 30)
    options = "--train", "scratch", "--backbone", "two-layers", "--method", "capped", "--epochs", 2
    command(*PLUGIN, "fit", "photos", "--out", "run", *options)
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["settings"]["method"] == "capped"
    forget_plugins()
    assert "--plugin" in refusal("predict", "run", "photos", "--out", "p.csv")
    assert "custom_method" not in sys.modules
    assert "30 predictions" in command(*PLUGIN, "predict", "run", "photos", "--out", "p.csv").output


FAULTY = """
from torch import nn
from unswayed.losses import LabelLoss
from unswayed.methods import LossMethod, register
from unswayed.models.registry import register_network

class Upside(LabelLoss):
    def per_sample(self, log_p, target):
        return -super().per_sample(log_p, target)

register("upside")(lambda run: LossMethod(run, Upside()))
register_network("ten")(lambda classes: nn.Sequential(nn.Flatten(), nn.Linear(3072, 10)))
"""


def test_an_installed_plugin_is_found_and_its_faults_are_named(command, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(FAULTY)
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text("[unswayed.plugins]\nmine = mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    output = command("check", "upside", "ten", status=1).output
    assert "FAILED  upside learns the true classes" in output and "shape is [1, 10], not [1, 2]" in output


def test_a_plugin_that_cannot_be_imported_is_named(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "json.py").touch()
    (tmp_path / "mine.py").write_text("1 / 0")
    invalidate_caches()
    assert "no plugin file" in refusal("--plugin", "absent.py", "methods")
    assert "No module named" in refusal("--plugin", "absent", "methods")
    assert "no other module has" in refusal("--plugin", "json.py", "methods")
    assert "ZeroDivisionError" in refusal("--plugin", "mine.py", "methods")
    assert "Did you mean 'tcr'" in refusal("check", "tcrr")
