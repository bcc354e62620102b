"""A classifier on a feature matrix: what both the command's head and the estimator train."""

import gc
import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from scipy import sparse
from torch import nn

from unswayed import hardware
from unswayed.audit.calibration import surveyed
from unswayed.audit.computed import rowwise
from unswayed.audit.duplicates import apart, copy_groups, looks_embedded
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm, softmax
from unswayed.audit.ranking import judge
from unswayed.data.views import FeatureInputs
from unswayed.learners.base import Outcome, Watcher, make_task, watching
from unswayed.learners.first_opinion import Opinion, Scorer, first_opinion
from unswayed.learners.memory import check_memory, table_bytes
from unswayed.learners.scaling import Scaler
from unswayed.learners.trees import Trees
from unswayed.methods import MethodChoice
from unswayed.methods.base import Guide
from unswayed.methods.tables import for_audit, for_training
from unswayed.models.head import head
from unswayed.training.checkpoint import Checkpoint
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import probabilities, train

_WEIGHTS, _TREES = "head.safetensors", "trees-{}.txt"
_DROPOUT = 0.2
_MOST_CELLS_IN_FLOAT32 = 10**8


class FeatureClassifier:
    """A head. Under `auto`, its log-probabilities are pooled with the first opinion's."""

    scaler: Scaler
    network: nn.Module
    scorer: Scorer | None = None

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def fit(
        self,
        matrix: Any,
        evidence: Evidence,
        method: MethodChoice,
        seed: int,
        epochs: int | None = None,
        *,
        embedded: bool | None = None,
        watcher: Watcher | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> Outcome:
        """`embedded` says whether the features come from an encoder of images or text. None infers it."""
        check_memory(table_bytes(matrix.shape[0], evidence.num_classes, method))
        if embedded is None:
            embedded = matrix.shape[1] >= 1000 if sparse.issparse(matrix) else looks_embedded(matrix)
        self.scaler = Scaler.fit(matrix, together=embedded and _columns_are_alike(matrix))
        halved = embedded and matrix.shape[0] * len(self.scaler.centre) > _MOST_CELLS_IN_FLOAT32
        features = self.scaler.transform(matrix, np.float16 if halved else np.float32)
        copies = copy_groups(features, embedded=embedded)
        evidence = replace(evidence, groups=apart(copies, evidence.groups, embedded=embedded))
        opinion = first_opinion(features, evidence, seed, embedded=embedded)
        guided, device, (rows, width) = method.base == "auto", hardware.best_device(), features.shape
        self.scorer = opinion.scorer if guided else None

        # A table's numbers may differ in their last digits, and its few columns cost little.
        fast = embedded and self.precision == "auto"
        recipe = _recipe(rows, evidence.num_classes, epochs, brief=guided and not opinion.finds_labels_clean, fast=fast)
        # Dropping one of a table's few columns would not leave a view of the same row.
        dropout = _DROPOUT * min(1, width / 200)
        inputs = FeatureInputs(torch.from_numpy(features).to(device), dropout, recipe.dtype_on(device))
        guide = _guide(opinion, evidence, device) if guided else None
        task = make_task(inputs, evidence, partial(head, width, evidence.num_classes), device, guide)
        run = train(task, method, recipe, seed, watching(watcher, self._predict), checkpoint)
        self.network, record = run.networks[0].cpu().eval(), for_audit(run.record)

        facts, history = {"recipe": asdict(recipe), **run.method.facts}, run.history
        if halved:
            # Judging takes memory of its own. A run and its method refer to each other, and outlive their names.
            del features, inputs, task, run
            gc.collect()
        if guide is None:
            # The ranking is the method's own. How much noise there is shows only on rows that a model has not seen.
            rate = opinion.belief.noise_rate(evidence)
            belief = replace(opinion.belief, scores=logarithm(record), least_rate=rate)
        else:
            belief = opinion.revised(logarithm(record), evidence)
            facts |= {
                "anchor": float(opinion.scorer.row_anchors(surveyed(opinion.belief.scores, evidence)[0]).mean()),
                "boldness": opinion.boldness,
            }
            facts["trees"] = opinion.scorer.trees is not None
        return Outcome(judge(evidence, belief), copies, history, facts, belief)

    def predict_proba(self, matrix: Any) -> np.ndarray:
        return self._predict(self.network, matrix)

    def _predict(self, network: nn.Module, matrix: Any) -> np.ndarray:
        features, device = self.scaler.transform(matrix), next(network.parameters()).device
        inputs = FeatureInputs(torch.from_numpy(features).to(device))
        own = probabilities(network, inputs, torch.arange(len(features), device=device)).cpu().numpy()
        if self.scorer is None:
            return own
        return softmax(self.scorer.pooled(self.scorer.scores(features), logarithm(own)))[0]

    def save(self, folder: Path) -> dict[str, Any]:
        arrays = {f"scaler.{name}": array for name, array in vars(self.scaler).items()}
        arrays |= {f"head.{name}": tensor.numpy() for name, tensor in self.network.state_dict().items()}
        saved: dict[str, Any] = {}
        if self.scorer is not None:
            arrays |= {f"scorer.{name}": getattr(self.scorer, name) for name in ("weight", "bias", "anchors")}
            models = self.scorer.trees.models if self.scorer.trees else []
            saved = {"tree_weight": self.scorer.tree_weight, "tree_models": len(models)}
            for number, model in enumerate(models):
                (folder / _TREES.format(number)).write_bytes(model.encode())
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / _WEIGHTS)
        return saved

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        arrays, classifier = load_file(folder / _WEIGHTS), cls()

        def part(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        classifier.scaler = Scaler(**part("scaler."))
        weights = {name: torch.from_numpy(array) for name, array in part("head.").items()}
        with torch.device("meta"):
            classifier.network = head(weights["0.weight"].shape[1], len(weights["2.weight"])).eval()
        classifier.network.load_state_dict(weights, assign=True)
        if saved:
            models = [(folder / _TREES.format(number)).read_bytes().decode() for number in range(saved["tree_models"])]
            trees = Trees(models) if models else None
            classifier.scorer = Scorer(**part("scorer."), trees=trees, tree_weight=saved["tree_weight"])
        return classifier


def _guide(opinion: Opinion, evidence: Evidence, device: torch.device) -> Guide:
    scores = opinion.belief.scores
    tables = scores, evidence.log_likelihood(opinion.belief.matrix), rowwise(opinion.scorer.row_anchors, scores)
    return Guide(*(for_training(table, device) for table in tables))


def _recipe(rows: int, classes: int, epochs: int | None, *, brief: bool, fast: bool) -> Recipe:
    """A guided head gains from more passes only on clean labels. Other methods build on their earlier epochs."""
    batch_size = int(np.clip(rows // 12, 64, 512))
    per_epoch = math.ceil(rows / batch_size)
    # Many classes take more steps to tell apart, but a small set would be memorised in them.
    steps, least = (300, np.clip(10 * min(classes, 100) // per_epoch, 4, 10)) if brief else (600, 12)
    epochs = epochs or int(np.clip(round(steps / per_epoch), least, 100))
    recipe = Recipe(epochs, batch_size, "adamw", 1e-2, 0.3, "matrices", "cosine", warm_up=0.07)
    return recipe if fast else replace(recipe, precision="float32")


def _columns_are_alike(matrix: Any) -> bool:
    """Whether one scale suits every column. A wide table in mixed units only looks like an embedding."""
    if sparse.issparse(matrix):
        return True
    deviations = np.nan_to_num(matrix[:: max(1, matrix.shape[0] // 512)]).std(0)
    return bool(deviations.max() <= 30 * np.median(deviations[deviations > 0])) if deviations.any() else True
