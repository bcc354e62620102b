"""A model's arithmetic as torch modules that can be traced. Each export is checked against the model itself."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unswayed.audit.evidence import IMPOSSIBLE
from unswayed.encoders import ngrams
from unswayed.encoders.features import Features
from unswayed.encoders.image import ImageEncoder
from unswayed.encoders.table import LINEAR_RANGE, TableEncoder
from unswayed.integrations.onnx.trees import tree_scores
from unswayed.learners import scaling
from unswayed.learners.classifier import FeatureClassifier
from unswayed.learners.head import HeadLearner
from unswayed.model import Model

_LARGEST = 1e300


def graph_of(model: Model) -> nn.Module:
    """Takes the arrays of `inputs_of(model)` as tensors, in order."""
    learner: Any = model.learner
    if isinstance(learner, HeadLearner):
        return _HeadGraph(learner.encoding, learner.classifier, alone=len(model.kinds) == 1).eval()
    return _WholeGraph(learner.network).eval()


def _single(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class _WholeGraph(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.cpu()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.float() if inputs.dtype == torch.uint8 else inputs).softmax(1)


class _HeadGraph(nn.Module):
    def __init__(self, features: Features, classifier: FeatureClassifier, *, alone: bool) -> None:
        super().__init__()
        self.features, self.classifier, self.alone, self.head = features, classifier, alone, classifier.network
        self.encoders = nn.ModuleList(encoder.network() for encoder in features.pretrained.values())

    def forward(self, *inputs: Tensor) -> Tensor:
        features = self._scaled(self._features(list(inputs)))
        own, scorer = self.head(features).log_softmax(1), self.classifier.scorer
        if scorer is None:
            return own.exp()
        scores = features @ _single(scorer.weight.T) + _single(scorer.bias)
        if scorer.trees is not None:
            scores = scores + float(scorer.tree_weight) * tree_scores(scorer.trees, features, len(scorer.bias))
        own = own.clamp(min=IMPOSSIBLE)
        return (own + scores.softmax(1) @ _single(scorer.anchors[:, None]) * (scores - own)).softmax(1)

    def _features(self, inputs: list[Tensor]) -> Tensor:
        table, blocks = self.features.table, []
        cells = _table_features(table, inputs) if table.parts else None
        for encoder, network in zip(self.features.pretrained.values(), self.encoders, strict=True):
            is_image = isinstance(encoder, ImageEncoder)
            vectors = functional.normalize(network(inputs.pop(0).float() if is_image else inputs.pop(0)))
            blocks.append(vectors * inputs.pop(0).float()[:, None] if is_image and not self.alone else vectors)
        for spelling in self.features.ngrams.values():
            signs = 1 - 2 * (np.arange(len(spelling.rarity)) // ngrams.WIDTH % 2)
            weighted = (inputs.pop(0) + 1).log() * _single(spelling.rarity * signs)
            blocks.append(functional.normalize(weighted.reshape(-1, len(signs) // ngrams.WIDTH, ngrams.WIDTH).sum(1)))
        if cells is not None and table.width:
            blocks.insert(0, cells / math.sqrt(len(table.parts)) if blocks else cells)
        return torch.cat(blocks, 1)

    def _scaled(self, features: Tensor) -> Tensor:
        scaler, most = self.classifier.scaler, scaling._MOST_DEVIATIONS
        features = features @ _single(scaler.directions) if scaler.directions.size else features
        return ((features - _single(scaler.centre)) * _single(1 / scaler.scale)).clamp(-most, most)


def _table_features(table: TableEncoder, inputs: list[Tensor]) -> Tensor:
    """Takes its inputs from the list. All columns of a kind are computed at once, then put in the table's order."""
    columns = list(enumerate(table.to_json()["columns"]))
    numbers = [(place, column["state"]) for place, column in columns if column["kind"] != "category"]
    categories = [(place, column["state"]) for place, column in columns if column["kind"] == "category"]
    blocks: list[Tensor] = []
    # For each computed feature, the column that it comes from.
    origins: list[int] = []
    if numbers:
        values = inputs.pop(0)
        centre, scale = (_double([state[name] for _, state in numbers]) for name in ("centre", "scale"))
        known = values.abs() < _double(math.inf)
        scores = torch.where(known, (values - centre) / scale, _double(0))
        size = scores.abs()
        excess = torch.minimum(torch.maximum(size - LINEAR_RANGE, _double(0)), _double(_LARGEST))
        blocks.append((scores.sign() * (torch.minimum(size, _double(LINEAR_RANGE)) + (excess + 1).log())).float())
        origins += [place for place, _ in numbers]
        if marked := [at for at, (_, state) in enumerate(numbers) if state["marks_missing"]]:
            blocks.append(1 - known.float()[:, marked])
            origins += [numbers[at][0] for at in marked]
        if cycles := [(at, days) for at, (_, state) in enumerate(numbers) for days in state.get("cycles", ())]:
            dates = [at for at, _ in cycles]
            angles = values[:, dates] * _double([2 * math.pi / days for _, days in cycles])
            # Runtimes lack a cosine in double precision.
            waves = angles.sin(), (angles + _double(math.pi / 2)).sin()
            blocks += [torch.where(known[:, dates], wave, _double(0)).float() for wave in waves]
            origins += [numbers[at][0] for at in dates] * 2
    if categories:
        widths = [len(state["levels"]) + state["has_rare"] for _, state in categories]
        owners = [at for at, width in enumerate(widths) for _ in range(width)]
        codes = torch.tensor([code for width in widths for code in range(width)])
        blocks.append((inputs.pop(0)[:, owners] == codes).float())
        origins += [categories[at][0] for at in owners]
    return torch.cat(blocks, 1)[:, np.argsort(origins, kind="stable").tolist()]


def _double(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)
