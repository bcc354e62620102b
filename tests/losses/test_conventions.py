"""What every loss promises a training loop."""

import io
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from unswayed import losses
from unswayed.errors import InputError
from unswayed.losses.record import Record

MATRIX = [[0.7, 0.3, 0.0], [0.1, 0.5, 0.4], [0.05, 0.15, 0.8]]
STATEFUL = {
    "auto": partial(losses.AutoLoss, epochs=4),
    "tcr": partial(losses.TCRLoss, squeeze_from=1),
    "elr": losses.ELRLoss,
    "joint": partial(losses.JointLoss, relabel_from=1, window=2),
    "sop": partial(losses.SOPLoss, start=0.1),
    "ensembling": partial(losses.TemporalEnsemblingLoss, ramp_epochs=2),
}
BUILDERS = {name: partial(build, 8, 3) for name, build in STATEFUL.items()} | {
    "ce": losses.LabelLoss,
    "soft": losses.SoftBootstrapLoss,
    "hard": losses.HardBootstrapLoss,
    "gce": losses.GCELoss,
    "sce": losses.SCELoss,
    "forward": partial(losses.ForwardLoss, MATRIX),
    "backward": partial(losses.BackwardLoss, MATRIX),
}
every = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
stateful = pytest.mark.parametrize("build", [BUILDERS[name] for name in STATEFUL], ids=STATEFUL)

EPOCHS = 2 * torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0))
LOGITS, LABELS, INDEX = EPOCHS[0], torch.tensor([0, 2, 1, 1, 0]), torch.tensor([6, 0, 3, 7, 2])


def through_epochs(loss, epochs=range(4), device="cpu"):
    values = []
    for epoch in epochs:
        loss.set_epoch(epoch)
        values.append(loss(EPOCHS[epoch].to(device), LABELS.to(device), INDEX).cpu())
    return torch.stack(values)


def test_every_exported_loss_is_covered():
    covered = {type(build()).__name__ for build in BUILDERS.values()}
    in_other_files = {"CoTeachingLoss", "DecouplingLoss", "Indexed", "MentorNetLoss", "PSDRLoss"}
    assert set(losses.__all__) - covered == in_other_files | {"PairLoss", "StatefulLoss"}


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_base_loss_is_torchs_cross_entropy(reduction):
    options = {"weight": torch.tensor([0.5, 2.0, 3.0]), "ignore_index": 2, "reduction": reduction}
    expected = torch.nn.CrossEntropyLoss(**options)(LOGITS, LABELS)
    assert_close(losses.LabelLoss(**options)(LOGITS, LABELS), expected)


@every
def test_reductions_and_class_weights(build):
    weight, rows = torch.tensor([0.5, 2.0, 3.0]), through_epochs(build(reduction="none"))
    assert_close(through_epochs(build()), rows.mean(1))
    assert_close(through_epochs(build(reduction="sum")), rows.sum(1))
    assert_close(through_epochs(build(weight=weight)), rows @ weight[LABELS] / weight[LABELS].sum())


@every
def test_ignored_rows_are_as_good_as_absent(build):
    with_them, without = build(), build()
    logits = LOGITS.clone().requires_grad_()
    value = with_them(logits, torch.tensor([0, 2, 1, -100, -100]), INDEX)
    value.backward()
    assert_close(value, without(LOGITS[:3], LABELS[:3], INDEX[:3]))
    assert not logits.grad[3:].any()
    assert_close(with_them.state_dict(), without.state_dict())


@every
def test_a_batch_with_nothing_to_count_costs_nothing(build):
    logits = LOGITS.clone().requires_grad_()
    value = build(weight=torch.ones(3)).half()(logits, torch.full((5,), -100), INDEX)
    value.backward()
    assert value == 0 and not logits.grad.any()
    assert build()(LOGITS[:0], LABELS[:0], INDEX[:0]) == 0


def test_a_byte_label_is_not_taken_for_ignore_index():
    logits, labels = torch.zeros(1, 200), torch.tensor([156], dtype=torch.uint8)
    assert_close(losses.LabelLoss()(logits, labels), torch.tensor(200.0).log())


@every
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_and_stored_in_float32(build, dtype):
    half, full = build().to(dtype), build()
    for logits in EPOCHS.to(dtype):
        with torch.autocast("cpu", dtype):
            value = half(logits, LABELS, INDEX)
        assert_close(value, full(logits.float(), LABELS, INDEX))
    assert_close(half.state_dict(), full.state_dict())


@every
@pytest.mark.parametrize("rows", [1, 5])
def test_saturated_logits_and_a_batch_of_one_stay_finite(build, rows):
    loss = build()
    for epoch in range(3):
        loss.set_epoch(epoch)
        logits = (1e4 * LOGITS[:rows]).requires_grad_()
        value = loss(logits, LABELS[:rows], INDEX[:rows])
        value.backward()
        assert value.isfinite() and logits.grad.isfinite().all()


@stateful
def test_overflowed_logits_do_not_poison_the_state(build):
    loss = build()
    loss(torch.full((5, 3), torch.inf), LABELS, INDEX)
    assert loss.table.rows.isfinite().all()
    assert through_epochs(loss).isfinite().all()


@stateful
def test_the_last_of_a_repeated_index_wins(build):
    repeated, single = build(), build()
    repeated(LOGITS, torch.tensor([1, 1, 2, 1, 2]), torch.tensor([4, 4, 1, 4, 1]))
    single(LOGITS[3:], torch.tensor([1, 2]), torch.tensor([4, 1]))
    assert_close(repeated.table.rows, single.table.rows)


@stateful
def test_validation_is_plain_cross_entropy_and_leaves_no_trace(build):
    loss, plain = build(), torch.nn.functional.cross_entropy(LOGITS, LABELS)
    through_epochs(loss)
    before = loss.table.rows.clone()
    with torch.no_grad():
        assert_close(loss(LOGITS, LABELS, INDEX), plain)
    assert_close(loss.eval()(LOGITS, LABELS, INDEX + 100), plain)
    assert_close(loss(LOGITS, LABELS), plain)
    assert loss.table.rows.equal(before)


@stateful
def test_a_resumed_run_equals_the_unbroken_one(build):
    first, resumed, file = build(), build(), io.BytesIO()
    through_epochs(first, range(2))
    torch.save(first.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert resumed.epoch == 1
    assert through_epochs(resumed, range(2, 4)).equal(through_epochs(build())[2:])


@pytest.mark.parametrize("build", STATEFUL.values(), ids=STATEFUL)
@pytest.mark.parametrize("sizes", [(9, 3), (8, 4)])
def test_another_data_sets_state_is_refused(build, sizes):
    with pytest.raises(InputError, match="another data set"):
        build(8, 3).load_state_dict(build(*sizes).state_dict())


@pytest.mark.parametrize("build", [losses.TCRLoss, losses.CoTeachingLoss, Record])
@pytest.mark.parametrize("fixed", [0, 20, 150])
def test_a_state_of_the_same_size_is_known_by_its_labels(build, fixed):
    generator, first, second = torch.Generator().manual_seed(0), build(200, 3), build(200, 3)
    labels, index = torch.randint(3, (200,), generator=generator), torch.randperm(200, generator=generator)
    logits = torch.zeros((2, 200, 3) if build is losses.CoTeachingLoss else (200, 3))
    first(logits, labels[index], index)
    second.load_state_dict(first.state_dict())
    labels[:fixed] = (labels[:fixed] + 1) % 3
    with pytest.raises(InputError, match="another data set") if fixed > 100 else nullcontext():
        for rows in index.split(4):
            second(logits[..., :4, :], labels[rows], rows)
    assert second._differences is None


@pytest.mark.filterwarnings("error")
def test_a_schedule_without_set_epoch_is_pointed_out():
    forgotten, told, unscheduled = losses.AutoLoss(8, 3, 10), losses.AutoLoss(8, 3, 10), losses.ELRLoss(8, 3)
    told.set_epoch(0)
    for loss in [forgotten] * 4 + [told, unscheduled] * 9:
        loss(LOGITS, LABELS, INDEX)
    with pytest.warns(match="set_epoch"):
        forgotten(LOGITS, LABELS, INDEX)


@stateful
def test_batch_positions_are_told_from_indices(build):
    loss, positions = build(), torch.arange(5)
    for _ in range(2):
        loss(LOGITS, LABELS, positions)  # An unshuffled loader's first batch comes round again.
    with pytest.raises(InputError, match="positions in the batch"):
        loss(LOGITS, LABELS.flip(0), positions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LOGITS, LABELS, INDEX + 1), "Index 8 is out of range"),
        ((LOGITS, LABELS, INDEX - 1), "Index -1 is out of range"),
        ((LOGITS, LABELS), "needs each row's index"),
        ((LOGITS, LABELS, INDEX[:2]), "needs each row's index"),
        ((LOGITS, LABELS, INDEX.float()), "needs each row's index"),
        ((LOGITS, LABELS, INDEX.tolist()), "needs each row's index"),
        (({"logits": LOGITS}, LABELS, INDEX), "as tensors, not dict"),
        ((LOGITS, LABELS + 1, INDEX), "Label 3 is out of range"),
        ((LOGITS, LABELS - 1, INDEX), "Label -1 is out of range"),
        ((LOGITS, LABELS.float(), INDEX), "integer labels"),
        ((LOGITS[0], LABELS, INDEX), "integer labels"),
        ((LOGITS.repeat(1, 2), LABELS, INDEX), "built for 3"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    loss = losses.TCRLoss(8, 3)
    with pytest.raises(InputError, match=message):
        loss(*arguments)
    assert not loss.table.rows.any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: losses.GCELoss(reduction="means"), "Did you mean 'mean'"),
        (lambda: losses.TCRLoss(8, 3, beta=1.5), "beta must be between 0 and 1"),
        (lambda: losses.TCRLoss(8, 3, gamma=float("inf")), "gamma must be a finite number"),
        (lambda: losses.PSDRLoss(float("nan")), "alpha must be"),
        (lambda: losses.PSDRLoss()(LOGITS, LOGITS[:1]), "two views of the same rows"),
        (lambda: losses.GCELoss(weight=torch.ones(4))(LOGITS, LABELS), "one weight per class"),
    ],
)
def test_bad_settings_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


@pytest.mark.parametrize("name", ["tcr", "auto"])
def test_a_compiled_loss_keeps_its_state(name):
    torch.compiler.reset()
    compiled = torch.compile(BUILDERS[name](), backend="eager", fullgraph=True)
    assert_close(through_epochs(compiled, range(3)), through_epochs(BUILDERS[name](), range(3)))


@stateful
def test_accumulated_batches_leave_the_state_of_one_batch(build):
    whole, parts = build(reduction="sum"), build(reduction="sum")
    for epoch, logits in enumerate(EPOCHS):
        whole.set_epoch(epoch), parts.set_epoch(epoch)
        value = whole(logits, LABELS, INDEX)
        halves = [parts(logits[rows], LABELS[rows], INDEX[rows]) for rows in (slice(2), slice(2, 5))]
        # Joint's pull toward even classes is a property of the batch.
        assert isinstance(whole, losses.JointLoss) or torch.isclose(value, sum(halves))
    assert_close(whole.state_dict(), parts.state_dict())


@every
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_cpus_values(build):
    assert_close(through_epochs(build(), device="cuda"), through_epochs(build()), atol=1e-4, rtol=1e-4)


def test_importing_the_losses_adds_nothing_to_torch():
    code = (
        "import sys, torch; before = set(sys.modules); import unswayed.losses, unswayed.recorder;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["unswayed"]


RANK_SCRIPT = """
import sys, torch, torch.distributed as dist
rank, folder = int(sys.argv[1]), sys.argv[2]
criteria, epochs, labels, index = torch.load(f"{folder}/job", weights_only=False)
dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
mine = slice(0, 3) if rank == 0 else slice(3, 5)
for loss in criteria:
    for epoch, logits in enumerate(epochs):
        loss.set_epoch(epoch)
        loss(logits[mine], labels[mine], index[mine])
torch.save([loss.state_dict() for loss in criteria], f"{folder}/{rank}")
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_keep_the_state_of_one(tmp_path):
    # The ranks' batches differ in size, and the sampler has padded by repeating row 6.
    criteria, index = [BUILDERS[name]() for name in STATEFUL], torch.tensor([6, 0, 3, 7, 6])
    torch.save((criteria, EPOCHS, LABELS, index), tmp_path / "job")
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, "-c", RANK_SCRIPT, n, tmp_path], env=loopback) for n in "01"]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for loss in criteria:
        for epoch, logits in enumerate(EPOCHS):
            loss.set_epoch(epoch)
            loss(logits, LABELS, index)
    for rank in "01":
        assert_close(torch.load(tmp_path / rank), [loss.state_dict() for loss in criteria])
