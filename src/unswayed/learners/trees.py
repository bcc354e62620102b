"""Boosted trees, which suit many tables better than a network does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import log_softmax

_FOLDS, _MOST_ROUNDS, _PATIENCE = 3, 200, 10
# Rows x columns x classes. A round of boosting costs about this much, so past it trees would take minutes.
_MOST_WORK = 2e9


@dataclass(frozen=True)
class Trees:
    """One model per fold, in LightGBM's text format."""

    models: list[str]

    def scores(self, features: np.ndarray) -> np.ndarray:
        import lightgbm

        return np.mean([_scores(lightgbm.Booster(model_str=model), features) for model in self.models], 0)


def trees_are_affordable(features: np.ndarray, evidence: Evidence) -> bool:
    labelled = int((evidence.labels >= 0).sum())
    enough_rows = labelled >= max(60, 10 * evidence.num_classes)
    few_classes = evidence.num_classes <= 50 and not evidence.is_vast
    return enough_rows and few_classes and features.size * evidence.num_classes <= _MOST_WORK


def fit_trees(features: np.ndarray, evidence: Evidence, seed: int) -> tuple[Trees, np.ndarray]:
    """Trees for the given labels, and each row's scores from the trees that did not see it."""
    import lightgbm

    classes, folds, labelled = evidence.num_classes, evidence.folds(_FOLDS, seed), evidence.labels >= 0
    options: dict[str, Any] = (
        {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
    )
    options |= {
        "learning_rate": 0.15,
        "num_leaves": int(np.clip(np.sqrt(labelled.sum()) / 8, 16, 63)),
        "min_data_in_leaf": int(np.clip(np.sqrt(labelled.sum()) / 3, 10, 100)),
        "feature_fraction": float(np.clip(25 / features.shape[1], 0.2, 1)) if classes > 2 else 1.0,
        "lambda_l2": 3.0,
        "max_bin": 63 if labelled.sum() < 5000 else 255,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": torch.get_num_threads() if features.size > 2e5 else 1,
        "verbosity": -1,
    }
    weights = None if evidence.weights is None else evidence.importance
    table = lightgbm.Dataset(features, evidence.labels.clip(0), weight=weights, params=options).construct()
    scores, models = np.zeros((len(features), classes), np.float32), []
    for fold in range(_FOLDS):
        held = folds == fold
        taught, checked = (np.flatnonzero(labelled & side).tolist() for side in (~held, held))
        if taught and checked:
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
            model = lightgbm.train(
                options, table.subset(taught), _MOST_ROUNDS, [table.subset(checked)], callbacks=[stop]
            )
            scores[held] = _scores(model, features[held])
            models.append(model.model_to_string())
    return Trees(models), scores


def _scores(model: Any, features: np.ndarray) -> np.ndarray:
    raw = model.predict(features, raw_score=True, num_threads=torch.get_num_threads()).astype(np.float32)
    return log_softmax(raw if raw.ndim == 2 else np.stack([np.zeros_like(raw), raw], 1))
