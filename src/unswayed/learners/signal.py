"""Whether a new network found anything in its inputs. It would fit the labels that it saw even if they were chance."""

from dataclasses import replace

import numpy as np
import torch

from unswayed.audit.calibration import calibrate, sample_of
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm
from unswayed.methods import MethodChoice
from unswayed.training.trainer import Trainer, train

_CLEAR_DEVIATIONS = 4


def has_signal(run: Trainer, evidence: Evidence, seed: int) -> bool:
    """The first epoch predicts each row before it learns it. Only where that shows nothing is more training needed."""
    labels = evidence.labels[evidence.labels >= 0]
    chance = np.bincount(labels).max() / len(labels)
    if run.history[0]["agreement"] > chance + _CLEAR_DEVIATIONS * np.sqrt(chance * (1 - chance) / len(labels)):
        return True
    rows = sample_of(evidence)
    sample, predictions = evidence.take(rows), np.zeros((len(rows), evidence.num_classes), np.float32)
    folds, recipe = sample.folds(2, seed), replace(run.recipe, epochs=max(2, run.epochs // 2))
    for hidden in folds == 0, folds != 0:
        taught, asked = (torch.from_numpy(part).to(run.device) for part in (rows[~hidden], rows[hidden]))
        if (run.task.labels[taught] >= 0).sum() < 2 or not len(asked):
            return False
        given = torch.full_like(run.task.labels, -1).index_copy(0, taught, run.task.labels[taught])
        # Not `run.pilot`, whose checkpoints would replace the finished run's.
        pilot = train(replace(run.task, labels=given), MethodChoice.parse("ce"), recipe, seed)
        predictions[hidden] = pilot.record[asked].cpu().numpy()
    return calibrate(logarithm(predictions), sample).informative
