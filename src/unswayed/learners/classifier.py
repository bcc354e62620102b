"""A classifier on a feature matrix: what both the command's head and the estimator train."""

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
from unswayed.audit.belief import Belief, belief_from
from unswayed.audit.duplicates import apart, copy_groups, looks_embedded
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm, softmax
from unswayed.audit.ranking import judge
from unswayed.data.views import FeatureInputs
from unswayed.learners.base import Outcome, Watcher, make_task
from unswayed.learners.first_opinion import Opinion, Scorer, first_opinion
from unswayed.learners.scaling import Scaler
from unswayed.learners.trees import Trees
from unswayed.methods import MethodChoice
from unswayed.methods.base import Guide
from unswayed.models.head import head
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import probabilities, train

_WEIGHTS, _TREES = "head.safetensors", "trees-{}.txt"
_DROPOUT = 0.2


class FeatureClassifier:
    """The head's log-probabilities, pooled for `auto` with the first opinion's at the weight `anchor`."""

    scaler: Scaler
    network: nn.Module
    scorer: Scorer | None = None
    anchor = 0.0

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
    ) -> Outcome:
        """`embedded` says whether the features come from an encoder of images or text. None infers it."""
        if embedded is None:
            embedded = matrix.shape[1] >= 1000 if sparse.issparse(matrix) else looks_embedded(matrix)
        self.scaler = Scaler.fit(matrix, together=embedded and _columns_are_alike(matrix))
        features = self.scaler.transform(matrix)
        copies = copy_groups(features)
        evidence = replace(evidence, groups=apart(copies, evidence.groups, embedded=embedded))
        opinion = first_opinion(features, evidence, seed, embedded=embedded)
        guided, device = method.base == "auto", hardware.best_device()
        self.scorer, self.anchor = (opinion.scorer, opinion.anchor) if guided else (None, 0.0)

        # Dropping one of a table's few columns would not leave a view of the same row.
        dropout = _DROPOUT * min(1, features.shape[1] / 200)
        inputs = FeatureInputs(torch.from_numpy(features).to(device), dropout)
        guide = _guide(opinion, evidence, device) if guided else None
        task = make_task(inputs, evidence, partial(head, features.shape[1], evidence.num_classes), device, guide)
        recipe = _recipe(len(features), epochs, guided=guided, embedded=embedded)
        run = train(
            task,
            method,
            recipe,
            seed,
            watcher and (lambda run: watcher(partial(self._predict, run.networks[0]))),
        )
        self.network, record = run.networks[0].cpu().eval(), run.record.cpu().numpy()

        if guided:
            scores = (1 - self.anchor) * logarithm(record) + np.float32(self.anchor) * opinion.belief.scores
            belief = replace(opinion.belief, scores=scores)
            belief = belief.toward(Belief.bold(scores, evidence), opinion.boldness) if opinion.boldness else belief
        else:
            # A head can memorise labels that no input explains, so only unseen rows show whether any does.
            belief = replace(belief_from(record, evidence, decisive=embedded), informative=opinion.belief.informative)
        facts = {"recipe": asdict(recipe), **run.method.facts}
        if guided:
            facts |= {
                "anchor": opinion.anchor,
                "boldness": opinion.boldness,
                "trees": bool(opinion.scorer.trees),
            }
        return Outcome(judge(evidence, belief), copies, run.history, facts)

    def predict_proba(self, matrix: Any) -> np.ndarray:
        return self._predict(self.network, matrix)

    def _predict(self, network: nn.Module, matrix: Any) -> np.ndarray:
        features, device = self.scaler.transform(matrix), next(network.parameters()).device
        inputs = FeatureInputs(torch.from_numpy(features).to(device))
        own = probabilities(network, inputs, torch.arange(len(features), device=device)).cpu().numpy()
        if self.scorer is None:
            return own
        scores = (1 - self.anchor) * logarithm(own) + self.anchor * self.scorer.scores(features)
        return softmax(scores.astype(np.float32))[0]

    def save(self, folder: Path) -> dict[str, Any]:
        arrays = {f"scaler.{name}": array for name, array in vars(self.scaler).items()}
        arrays |= {f"head.{name}": tensor.numpy() for name, tensor in self.network.state_dict().items()}
        saved: dict[str, Any] = {"anchor": self.anchor}
        if self.scorer is not None:
            arrays |= {"scorer.weight": self.scorer.weight, "scorer.bias": self.scorer.bias}
            models = self.scorer.trees.models if self.scorer.trees else []
            saved |= {"tree_weight": self.scorer.tree_weight, "tree_models": len(models)}
            for number, model in enumerate(models):
                (folder / _TREES.format(number)).write_bytes(model.encode())
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / _WEIGHTS)
        return saved

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        arrays, classifier = load_file(folder / _WEIGHTS), cls()

        def part(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        classifier.scaler, classifier.anchor = Scaler(**part("scaler.")), saved["anchor"]
        weights = {name: torch.from_numpy(array) for name, array in part("head.").items()}
        with torch.device("meta"):
            classifier.network = head(weights["0.weight"].shape[1], len(weights["2.weight"])).eval()
        classifier.network.load_state_dict(weights, assign=True)
        if "tree_models" in saved:
            models = [(folder / _TREES.format(number)).read_bytes().decode() for number in range(saved["tree_models"])]
            classifier.scorer = Scorer(
                **part("scorer."), trees=Trees(models) if models else None, tree_weight=saved["tree_weight"]
            )
        return classifier


def _guide(opinion: Opinion, evidence: Evidence, device: torch.device) -> Guide:
    tables = opinion.belief.scores, evidence.log_likelihood(opinion.belief.matrix)
    scores, log_likelihood = (torch.from_numpy(table).to(device, torch.float32) for table in tables)
    return Guide(scores, log_likelihood, opinion.anchor)


def _recipe(rows: int, epochs: int | None, *, guided: bool, embedded: bool) -> Recipe:
    """A guided head needs few passes. The other methods work through what earlier epochs learned."""
    batch_size = int(np.clip(rows // 12, 64, 512))
    steps, least = (300, 3) if guided else (600, 12)
    epochs = epochs or int(np.clip(round(steps / math.ceil(rows / batch_size)), least, 100))
    rate = 3e-3 if embedded else 1e-2
    return Recipe(epochs, batch_size, "adamw", rate, 0.05, "matrices", "cosine", warm_up=0.07, precision="float32")


def _columns_are_alike(matrix: Any) -> bool:
    """Whether one scale suits every column. A wide table in mixed units only looks like an embedding."""
    if sparse.issparse(matrix):
        return True
    deviations = np.nan_to_num(matrix[:: max(1, matrix.shape[0] // 512)]).std(0)
    return bool(deviations.max() <= 30 * np.median(deviations[deviations > 0])) if deviations.any() else True
