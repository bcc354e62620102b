import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from unswayed.data.views import FeatureInputs
from unswayed.errors import InputError
from unswayed.methods import MethodChoice, Task
from unswayed.methods.simple import cross_entropy
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer, probabilities, train

FEATURES = torch.randn(21, 4, generator=torch.Generator().manual_seed(0))
TASK = Task(FeatureInputs(FEATURES, 0.2), torch.arange(21) % 3, 3, lambda: nn.Linear(4, 3))
RECIPE = Recipe(4, batch_size=10, precision="float32")
CE = MethodChoice.parse("ce")


@pytest.fixture
def steps(monkeypatch):
    """Each step's rows, unlabelled rows, rate, loss and logits."""
    seen, step = [], Trainer.step

    def watched(trainer, index, unlabelled):
        loss, batch, logits = step(trainer, index, unlabelled)
        rate = trainer.optimiser.param_groups[0]["lr"]
        seen.append({"rows": index, "extra": unlabelled, "rate": rate, "loss": loss.item(), "logits": logits})
        return loss, batch, logits

    monkeypatch.setattr(Trainer, "step", watched)
    return seen


def test_stepped_and_cosine_schedules():
    stepped = Recipe(150, steps=((80 / 150, 0.1), (0.8, 0.1)))
    rates = [stepped.rate_at(epoch, 0, 391) for epoch in (0, 79, 80, 119, 120, 149)]
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001, 0.001])
    cosine = Recipe(10, rate=2, schedule="cosine", warm_up=0.1)
    assert cosine.rate_at(0, 0, 1) == pytest.approx(math.cos(math.pi / 40) ** 2)
    assert cosine.rate_at(7, 2, 5) == pytest.approx(2 * math.cos(3 * math.pi / 8) ** 2)


@pytest.mark.parametrize(("decay_on", "decayed"), [("all", 4), ("matrices", 2), ("convolutions", 1)])
def test_weight_decay_reaches_the_chosen_parameters(decay_on, decayed):
    network = nn.Sequential(nn.Conv2d(1, 1, 1), nn.Linear(1, 1))
    groups = Recipe(1, weight_decay=0.5, decay_on=decay_on).build_optimiser([network]).param_groups
    assert [(g["weight_decay"], len(g["params"])) for g in groups] == [(0.5, decayed), (0, 4 - decayed)]


def test_training_is_momentum_sgd_worked_by_hand():
    def zeroed():
        layer = nn.Linear(4, 3, bias=False)
        nn.init.zeros_(layer.weight)
        return layer

    task = replace(TASK, inputs=FeatureInputs(FEATURES), build_network=zeroed)
    run = train(task, CE, replace(RECIPE, batch_size=21, weight_decay=0.1, steps=((0.5, 0.1),)), 0)
    weight = velocity = torch.zeros(3, 4)
    for rate in (0.1, 0.1, 0.01, 0.01):
        errors = (FEATURES @ weight.T).softmax(1) - torch.eye(3)[TASK.labels]
        velocity = 0.9 * velocity + errors.T @ FEATURES / 21 + 0.1 * weight
        weight = weight - rate * velocity
    assert_close(run.networks[0].weight, weight)


def test_each_epoch_visits_every_row_once_in_even_batches(steps):
    run = train(TASK, CE, RECIPE, 0, lambda trainer: {"watched": len(trainer.history)})
    assert [len(step["rows"]) for step in steps] == [7] * 12
    orders = torch.cat([step["rows"] for step in steps]).view(4, 21)
    assert (orders.sort().values == torch.arange(21)).all() and len(orders.unique(dim=0)) == 4
    assert [(entry["epoch"], entry["watched"]) for entry in run.history] == [(n, n) for n in (1, 2, 3, 4)]
    assert run.history[-1]["loss"] == pytest.approx(sum(step["loss"] for step in steps[-3:]) / 3)
    agreed = sum((step["logits"].argmax(1) == TASK.labels[step["rows"]]).sum() for step in steps[-3:])
    assert run.history[-1]["agreement"] == pytest.approx(int(agreed) / 21)


@pytest.mark.parametrize(("epochs", "counted"), [(1, 1), (4, 3)])
def test_the_record_is_the_mean_prediction_after_the_first_epoch(steps, epochs, counted):
    run, total = train(TASK, CE, replace(RECIPE, epochs=epochs), 0), torch.zeros(21, 3)
    for step in steps[-3 * counted :]:
        total[step["rows"]] += step["logits"].softmax(1)
    assert_close(run.record, total / counted)


def test_predictions_for_mixed_rows_stay_out_of_the_record():
    plain, mixup = [], MethodChoice.parse("mixup")
    run = train(TASK, mixup, replace(RECIPE, epochs=10), 0, lambda run: plain.append(run.predict()) or {})
    assert_close(run.record, torch.stack(plain[1::2]).mean(0))


@pytest.mark.parametrize(("name", "per_epoch"), [("ce", 0), ("ce+psdr", 6)])
def test_unlabelled_rows_serve_only_psdr_and_never_outnumber_the_rest(steps, name, per_epoch):
    task = replace(TASK, labels=torch.where(torch.arange(21) < 6, TASK.labels, -1))
    run = train(task, MethodChoice.parse(name), RECIPE, 0)
    assert all((step["rows"] < 6).all() and (step["extra"] >= 6).all() for step in steps)
    assert [len(step["extra"]) for step in steps] == [per_epoch] * 4
    assert_close(run.record[6:], run.predict()[6:])


@pytest.mark.parametrize(("constant_rate", "rates"), [(False, [0.1, 0.01]), (True, [0.1, 0.1])])
def test_a_pilot_is_a_shorter_run_of_at_least_two_epochs(steps, constant_rate, rates):
    run = Trainer(TASK, cross_entropy, None, replace(RECIPE, steps=((0.5, 0.1),)))
    run.pilot(cross_entropy, 0.1, constant_rate=constant_rate)
    assert [step["rate"] for step in steps[::3]] == pytest.approx(rates)
    assert not run.history


@pytest.mark.parametrize("name", ["coteaching+psdr", "mixup", "bilevel", "mentornet"])
def test_the_seed_decides_the_result_and_the_callers_random_state_survives(name):
    choice, state = MethodChoice.parse(name), torch.get_rng_state()
    first = train(TASK, choice, RECIPE, 1).record
    assert torch.get_rng_state().equal(state)
    torch.rand(1)
    with torch.no_grad():
        assert train(TASK, choice, RECIPE, 1).record.equal(first)
    assert not train(TASK, choice, RECIPE, 2).record.equal(first)


@pytest.mark.parametrize("name", ["ce", "tcr", "coteaching", "mentornet", "d2l", "bilevel", "sop"])
def test_a_loss_that_is_not_finite_stops_the_run(name):
    with pytest.raises(InputError, match="stopped being finite in epoch 1"):
        train(TASK, MethodChoice.parse(name), replace(RECIPE, rate=1e30, weight_decay=1.0), 0)


def test_predicting_leaves_the_network_as_it_was():
    network = nn.BatchNorm1d(4)
    actual = probabilities(network, TASK.inputs, torch.tensor([5, 2]))
    assert_close(actual, FEATURES[[5, 2]].softmax(1))
    assert network.training and not network.running_mean.any()
