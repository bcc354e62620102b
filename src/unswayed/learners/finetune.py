"""`--train finetune`: a pretrained encoder is trained too, starting from what a head made of its features."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from unswayed import hardware, ranks
from unswayed.audit.belief import Belief
from unswayed.audit.calibration import sample_of
from unswayed.audit.computed import Table, rowwise
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm
from unswayed.audit.ranking import judge
from unswayed.data.dataset import Dataset
from unswayed.encoders.engines import PADDING
from unswayed.encoders.features import Features, Pretrained, load_pretrained
from unswayed.encoders.image import ImageEncoder
from unswayed.encoders.raw import Pixels, Tokens
from unswayed.learners.base import Outcome, Watcher
from unswayed.learners.classifier import FeatureClassifier
from unswayed.learners.whole import WholeNetwork, only_column
from unswayed.methods import MethodChoice
from unswayed.methods.base import Guide
from unswayed.methods.tables import for_audit, for_training
from unswayed.settings import Settings
from unswayed.training.recipe import Recipe

# The weight that the head's opinion keeps beside the network's own.
_ANCHOR = 0.5
_EPOCHS = 4
_RATES = {"tokens": 5e-5, "transformer": 1e-5, "convolutions": 3e-4}


class FinetuneLearner(WholeNetwork):
    _start: Tensor | None = None
    """The last layer that imitates the head [classes, width + 1]."""

    def __init__(self, settings: Settings, column: str, encoder: Pretrained) -> None:
        super().__init__(settings)
        self.column, self.encoder = column, encoder
        self.encoding = Pixels(column, encoder.size) if isinstance(encoder, ImageEncoder) else Tokens(column, encoder)

    @classmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        column = only_column(dataset, "finetune", "image", "text")
        return cls(settings, column, Features.fit(dataset, settings).pretrained[column])

    def fit(
        self, array: np.ndarray, evidence: Evidence, method: MethodChoice, seed: int, watcher: Watcher | None = None
    ) -> Outcome:
        features, head = self.encoder.encode_prepared(array), FeatureClassifier(self.settings.precision)
        with ranks.apart():
            first = head.fit(features, evidence, method, seed, embedded=True)
        assert first.belief is not None
        sample = features[sample_of(evidence)]
        self._start = imitation(sample, head.predict_proba(sample))
        guide = _guide(first.belief, evidence) if method.base == "auto" else None
        run, facts = self._train(array, evidence, method, seed, watcher, guide)
        # The network has seen these labels, so the amount of noise stays the head's finding.
        scores = rowwise(_pooled, first.belief.scores, logarithm(for_audit(run.record)))
        belief = replace(first.belief, scores=scores)
        return Outcome(judge(evidence, belief), first.copies, run.history, facts | {"head": first.facts}, belief)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"encoder": self.encoder.save(folder)}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        settings = Settings(train="finetune", precision=saved["precision"])
        encoder = load_pretrained(saved["encoder"], folder)
        return cls(settings, saved["encoding"]["column"], encoder)._restore(saved, folder)

    def _build(self, num_classes: int) -> nn.Module:
        body = self.encoder.network().eval()
        with torch.no_grad():
            last = _QuickLinear(body(self._example()[None]).shape[1], num_classes)
            if self._start is not None:
                # On top of the random start, so that two networks of one run differ.
                last.weight.add_(self._start[:, :-1] / last.SPEED)
                last.bias.add_(self._start[:, -1] / last.SPEED)
        return nn.Sequential((_KeepsStatistics if isinstance(self.encoder, ImageEncoder) else _ByLength)(body), last)

    def _example(self) -> Tensor:
        return torch.from_numpy(self.encoder.probes()[0])

    def _recipe(self, rows: int, method: MethodChoice) -> Recipe:
        kind = "tokens"
        if isinstance(self.encoder, ImageEncoder):
            has_statistics = any(isinstance(layer, nn.BatchNorm2d) for layer in self.encoder.network().modules())
            kind = "convolutions" if has_statistics else "transformer"
        options: dict[str, Any] = {"schedule": "cosine", "warm_up": 0.1, "precision": self.settings.precision}
        return Recipe(self.settings.epochs or _EPOCHS, 32, "adamw", _RATES[kind], 0.01, "matrices", **options)


@torch.enable_grad()
def imitation(features: np.ndarray, probabilities: np.ndarray) -> Tensor:
    """The weights and biases [classes, width + 1] whose softmax on normalised features comes nearest to these."""
    inputs = nn.functional.layer_norm(torch.from_numpy(features).float(), features.shape[1:])
    centre, spread = inputs.mean(0), inputs.var(0).mean().sqrt() + 1e-6
    inputs, targets = (inputs - centre) / spread, torch.from_numpy(probabilities).float()
    weight, bias = (torch.zeros(targets.shape[1], *shape, requires_grad=True) for shape in (features.shape[1:], ()))
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimiser.zero_grad()
        value = nn.functional.cross_entropy(inputs @ weight.T + bias, targets) + weight.square().sum() / len(inputs)
        value.backward()
        return value.detach()

    optimiser.step(cost)
    return torch.column_stack([weight / spread, bias - weight @ centre / spread]).detach()


def _pooled(head: Table, own: Table) -> Table:
    return own + _ANCHOR * (head - own)


def _guide(belief: Belief, evidence: Evidence) -> Guide:
    anchors = np.full((len(evidence.labels), 1), _ANCHOR)
    tables = belief.scores, evidence.log_likelihood(belief.matrix), anchors
    return Guide(*(for_training(table, hardware.best_device()) for table in tables))


class _KeepsStatistics(nn.Sequential):
    """Batch normalisation keeps its pretrained statistics, under which the head was fitted."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self


class _ByLength(nn.Sequential):
    """Passes short texts apart from long ones. On a CPU, padding would take most of a step."""

    PARTS = 3

    def forward(self, tokens: Tensor) -> Tensor:
        whole = super().forward
        if not self.training or not tokens.is_cpu or len(tokens) < self.PARTS:
            return whole(tokens)
        lengths, order = (tokens != PADDING).sum(1).sort(stable=True)
        parts = zip(tokens[order].tensor_split(self.PARTS), lengths.tensor_split(self.PARTS), strict=True)
        return torch.cat([whole(rows[:, : own[-1]]) for rows, own in parts])[order.argsort()]


class _QuickLinear(nn.Linear):
    """A last layer that learns faster than the pretrained ones below it."""

    SPEED = 10.0

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1e-3)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.SPEED * super().forward(nn.functional.layer_norm(features, features.shape[1:]))
