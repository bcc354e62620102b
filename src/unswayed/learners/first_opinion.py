"""What quick, cross-fitted models make of the labels before the head is trained."""

from dataclasses import dataclass

import numpy as np

from unswayed.audit.belief import Belief
from unswayed.audit.calibration import calibrate
from unswayed.audit.clusters import fit_clusters
from unswayed.audit.evidence import Evidence
from unswayed.learners.trees import Trees, fit_trees, trees_are_affordable

_MOST_REFITS = 8
# A rise in the classes' evenness this large shows a consistent mistake, which the head would learn.
_CLEAR_EVENING = 0.005
_ANCHOR_PER_EVENING, _ANCHOR_OF_TREES, _MOST_ANCHOR = 50, 0.7, 0.7


@dataclass(frozen=True)
class Scorer:
    """`features @ weight.T + bias + tree_weight * trees' scores`."""

    weight: np.ndarray
    bias: np.ndarray
    trees: Trees | None = None
    tree_weight: float = 0.0

    def scores(self, features: np.ndarray) -> np.ndarray:
        linear = features @ self.weight.T + self.bias
        return linear if self.trees is None else linear + self.tree_weight * self.trees.scores(features)


@dataclass(frozen=True)
class Opinion:
    belief: Belief
    """Of the training rows, each by models that did not see its label."""
    scorer: Scorer
    """The same belief, for new rows."""
    boldness: float
    anchor: float
    """The weight that this opinion keeps beside the head's."""


def first_opinion(features: np.ndarray, evidence: Evidence, seed: int, *, embedded: bool) -> Opinion:
    clusters = fit_clusters(features, evidence, seed, _MOST_REFITS if embedded else 0)
    fitted = calibrate(clusters.scores, evidence)
    belief, boldness = Belief.cautious(clusters.scores, fitted), 0.0
    # With few rows per feature, the head overfits sooner than clusters do.
    anchor = min(_MOST_ANCHOR, features.shape[1] / len(features) + _ANCHOR_PER_EVENING * clusters.evening)
    if embedded:
        bold = Belief(clusters.scores, Belief.bold(clusters.scores, evidence).matrix)
        boldness = min(1.0, belief.boldness_earned(bold) + clusters.evening / _CLEAR_EVENING) * belief.informative
        belief = belief.toward(bold, boldness)
    sharpness = fitted.sharpness + boldness * (1 - fitted.sharpness)
    scorer = Scorer(sharpness * clusters.weight, sharpness * clusters.bias + (1 - boldness) * fitted.bias)
    opinion = Opinion(belief, scorer, boldness, anchor)
    if embedded or not trees_are_affordable(features, evidence):
        return opinion
    return _with_trees(opinion, fitted.gain, features, evidence, seed)


def _with_trees(clusters: Opinion, gain: float, features: np.ndarray, evidence: Evidence, seed: int) -> Opinion:
    """Trees alone, or half and half with the clusters, if either explains the labels better."""
    trees, raw = fit_trees(features, evidence, seed)
    alone = calibrate(raw, evidence)
    halves = (alone.apply(raw) + clusters.belief.scores) / 2
    pooled = calibrate(halves, evidence)
    if max(alone.gain, pooled.gain) <= gain:
        return clusters
    if alone.gain > pooled.gain:
        scorer = Scorer(0 * clusters.scorer.weight, alone.bias, trees, alone.sharpness)
        return Opinion(Belief.cautious(raw, alone), scorer, 0.0, _ANCHOR_OF_TREES)
    half = pooled.sharpness / 2
    bias = half * (alone.bias + clusters.scorer.bias) + pooled.bias
    scorer = Scorer(half * clusters.scorer.weight, bias, trees, half * alone.sharpness)
    return Opinion(Belief.cautious(halves, pooled), scorer, 0.0, max(clusters.anchor, _ANCHOR_OF_TREES / 2))
