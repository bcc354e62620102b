"""What quick, cross-fitted models make of the labels before the head is trained."""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.audit.belief import Belief, confirmed, tempted
from unswayed.audit.calibration import calibrate
from unswayed.audit.clusters import fit_clusters
from unswayed.audit.computed import Table, rowwise
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import softmax, uniform_noise
from unswayed.learners.trees import Trees, fit_trees, trees_are_affordable

_MOST_REFITS = 8
_CLEAN_BELOW, _NEARLY_AS_GOOD = 0.01, 0.9
# A rise in the classes' evenness this large shows a consistent mistake, which the head would learn.
_CLEAR_EVENING = 0.005
_ANCHOR_PER_EVENING, _ANCHOR_OF_TREES, _MOST_ANCHOR = 50, 0.7, 0.7


@dataclass(frozen=True)
class Scorer:
    """The first opinion on new rows: `features @ weight.T + bias + tree_weight * trees' scores`."""

    weight: np.ndarray
    bias: np.ndarray
    anchors: np.ndarray
    """The weight that this opinion keeps beside the head's, for a row that it puts in each class."""
    trees: Trees | None = None
    tree_weight: float = 0.0

    def scores(self, features: np.ndarray) -> np.ndarray:
        scores = features @ self.weight.T + self.bias
        if self.trees is not None:
            scores += self.tree_weight * self.trees.scores(features)
        return scores.astype(np.float32)

    def row_anchors(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores)[0] @ self.anchors.astype(np.float32)[:, None]

    def pooled(self, scores: np.ndarray, head_scores: np.ndarray) -> np.ndarray:
        return head_scores + self.row_anchors(scores) * (scores - head_scores)


@dataclass(frozen=True)
class Opinion:
    belief: Belief
    """Of the training rows, each by models that did not see its label."""
    scorer: Scorer
    boldness: float = 0.0

    @property
    def finds_labels_clean(self) -> bool:
        return self.belief.informative and self.belief.least_rate < _CLEAN_BELOW

    def revised(self, head_scores: Table, evidence: Evidence) -> Belief:
        """The belief once the head has had its say."""
        first = self.belief
        if not first.informative:
            return replace(first, scores=head_scores)
        scores = rowwise(self.scorer.pooled, first.scores, head_scores)
        fitted = calibrate(scores, evidence)
        rate = max(first.least_rate, Belief.cautious(scores, evidence, fitted).noise_rate(evidence))
        # The head has seen these labels, so they cannot show that it deserves to be surer.
        tempered = replace(fitted, sharpness=min(1.0, fitted.sharpness)).apply(scores)
        cautious = replace(first, scores=tempered, matrix=fitted.matrix, least_rate=rate)
        if not (share := self.boldness and self.boldness * tempted(first.scores, evidence)):
            return cautious
        bold_rate = max(rate, Belief.bold(scores, evidence).noise_rate(evidence))
        halfway = rowwise(lambda one, other: (one + other) / 2, scores, tempered)
        return cautious.toward(replace(first, scores=halfway, least_rate=bold_rate), share)


def first_opinion(features: np.ndarray, evidence: Evidence, seed: int, *, embedded: bool) -> Opinion:
    clusters = fit_clusters(features, evidence, seed, _MOST_REFITS if embedded else 0, embedded=embedded)
    fitted = calibrate(clusters.scores, evidence)
    if fitted.informative and clusters.before_refits is not None:
        fitted = replace(fitted, informative=calibrate(clusters.before_refits, evidence).informative)
    anchors = _anchors(features.shape[1], evidence, clusters.evening)
    scorer = Scorer(fitted.sharpness * clusters.weight, fitted.apply(clusters.bias), anchors)
    opinion = Opinion(Belief.cautious(clusters.scores, evidence, fitted), scorer)
    if not embedded and trees_are_affordable(features, evidence):
        opinion = _with_trees(opinion, fitted.gain, features, evidence, seed)
    cautious = opinion.belief
    if not cautious.informative:
        # With nothing to hold against the labels, the head learns them as they are.
        blank = rowwise(np.zeros_like, cautious.scores)
        trusting = Belief(blank, uniform_noise(evidence.num_classes, 1e-9), 1.0, informative=False)
        return Opinion(trusting, replace(scorer, anchors=0 * anchors))
    cautious = replace(cautious, least_rate=max(cautious.least_rate, cautious.noise_rate(evidence)))
    if not embedded or (fitted.blind and not clusters.evening):
        return replace(opinion, belief=cautious)
    # Clusters are overconfident as they stand, unless heavy noise has drawn them together.
    sure = max(1.0, fitted.sharpness)
    bold = Belief.bold(clusters.scores, evidence)
    sharpened, doubt = rowwise(lambda rows: sure * rows, clusters.scores), cautious.doubt if sure > 1 else bold.doubt
    bold = replace(bold, scores=sharpened, doubt=doubt, least_rate=cautious.least_rate)
    share = min(1.0, confirmed(cautious.least_rate, bold.noise_rate(evidence)) + clusters.evening / _CLEAR_EVENING)
    pairs = (scorer.weight, clusters.weight), (scorer.bias, clusters.bias)
    weight, bias = (own + share * (sure * raw - own) for own, raw in pairs)
    return Opinion(cautious.toward(bold, share), Scorer(weight, bias, anchors), share)


def _anchors(width: int, evidence: Evidence, evening: float) -> np.ndarray:
    """A head overfits a class with few rows per feature sooner than a cluster does. Copies count once."""
    labels = evidence.labels if evidence.groups is None else evidence.labels[np.unique(evidence.groups, True)[1]]
    sizes = np.bincount(labels[labels >= 0], minlength=evidence.num_classes).clip(1)
    return np.minimum(_MOST_ANCHOR, (width / evidence.num_classes + 3) / sizes + _ANCHOR_PER_EVENING * evening)


def _with_trees(clusters: Opinion, gain: float, features: np.ndarray, evidence: Evidence, seed: int) -> Opinion:
    """Trees alone, or half and half with the clusters, if either explains the labels better."""
    trees, raw = fit_trees(features, evidence, seed)
    alone, linear = calibrate(raw, evidence), clusters.scorer
    halves = (alone.apply(raw) + clusters.belief.scores) / 2
    pooled = calibrate(halves, evidence)
    if max(alone.gain, pooled.gain) <= gain:
        return replace(
            clusters, scorer=replace(linear, anchors=_beside_trees(linear.anchors, clusters.belief, evidence))
        )
    belief = Belief.cautious(halves, evidence, pooled)
    if alone.gain > pooled.gain:
        anchors, own = np.full_like(linear.anchors, _ANCHOR_OF_TREES), Belief.cautious(raw, evidence, alone)
        if pooled.gain > _NEARLY_AS_GOOD * alone.gain:
            # Trees scatter most on their clearest rows, and those are what shows noise. The pool is steadier there.
            rate = belief.noise_rate(evidence)
            own = replace(own, least_rate=rate * confirmed(own.noise_rate(evidence), rate))
        return Opinion(own, Scorer(0 * linear.weight, alone.bias, anchors, trees, alone.sharpness))
    half, anchors = pooled.sharpness / 2, _beside_trees(linear.anchors, belief, evidence)
    bias = half * (alone.bias + linear.bias) + pooled.bias
    return Opinion(
        belief,
        Scorer(half * linear.weight, bias, anchors, trees, half * alone.sharpness),
    )


def _beside_trees(anchors: np.ndarray, belief: Belief, evidence: Evidence) -> np.ndarray:
    """Clusters that hold their own against trees leave the head little to add, except wrong labels if there are any."""
    return anchors.clip(_ANCHOR_OF_TREES / (4 if belief.noise_rate(evidence) < _CLEAN_BELOW else 2))
