from dataclasses import replace

import numpy as np
import pytest
import torch

from unswayed.methods import MethodChoice
from unswayed.methods.base import Guide

MATRIX = np.array([[0.7, 0.3, 1e-9], [0.1, 0.8, 0.1], [0.05, 0.05, 0.9]])


def test_the_target_is_the_squeezed_memory_times_the_labels_chance(blobs, untrained):
    task, generator = blobs(rows=6)[0], np.random.default_rng(0)
    prior, *predictions = generator.dirichlet(np.ones(3), (4, 6))
    chances = MATRIX.T[task.labels.numpy()]
    guide = Guide(*(torch.tensor(np.log(table)).float() for table in (prior, chances)), torch.full((6, 1), 0.25))
    run = untrained("auto", replace(task, guide=guide), gamma=2)
    # The first epoch's predictions are not remembered.
    for epoch, memory in enumerate([prior, prior, predictions[1] ** 2]):
        target = memory**0.75 * prior**0.25 * chances
        expected = -(target / target.sum(1, keepdims=True) * np.log(predictions[epoch])).sum(1)
        run.method.start_epoch(epoch)
        (losses,) = run.method.losses([torch.tensor(predictions[epoch]).float().log()], run.batch(torch.arange(6)))
        assert losses.numpy() == pytest.approx(expected, rel=1e-4)


def test_without_a_guide_it_starts_as_cross_entropy(untrained):
    run, logits = untrained("auto"), torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
    (losses,) = run.method.losses([logits], run.batch(torch.arange(60)))
    assert torch.allclose(losses, torch.nn.functional.cross_entropy(logits, run.task.labels, reduction="none"))


def test_psdr_is_part_of_it():
    assert MethodChoice.parse("auto") == MethodChoice.parse("auto+psdr")
    assert MethodChoice.parse("auto").name == "auto"
    assert MethodChoice.parse("auto", {"psdr_alpha": "2"}).regulariser().alpha == 2
