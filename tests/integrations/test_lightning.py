import os

import lightning
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from unswayed import InputError, Recorder
from unswayed.integrations.lightning import UnswayedCallback
from unswayed.losses import AutoLoss, GCELoss, Indexed, TCRLoss

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:The report names the rows")

# An odd number, so that a sampler for two processes has to repeat a row.
ROWS, WRONG = 63, [4, 50]
TRUTH = torch.arange(ROWS) % 3
FEATURES = 4 * torch.eye(3)[TRUTH] + 0.3 * torch.randn(ROWS, 3, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(FEATURES, (TRUTH + torch.isin(torch.arange(ROWS), torch.tensor(WRONG))) % 3)


class Classifier(lightning.LightningModule):
    def __init__(self, loss=None):
        super().__init__()
        torch.manual_seed(0)
        self.network, self.loss = nn.Linear(3, 3), loss or AutoLoss(ROWS, 3, epochs=6)

    def training_step(self, batch):
        inputs, target, index = batch
        return self.loss(self.network(inputs), target, index=index)

    def validation_step(self, batch):
        inputs, target = batch
        self.log("validation", self.loss(self.network(inputs), target))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2)


def fitted(folder, module=None, batch_size=16, loader=None, validate=False, resume=None, saving=None, **options):
    module, callback = module or Classifier(), UnswayedCallback(folder, classes=["ant", "bee", "cow"])
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    callbacks = [callback, saving] if saving else [callback]
    trainer = lightning.Trainer(callbacks=callbacks, enable_checkpointing=bool(saving), max_epochs=6, **quiet | options)
    validation = DataLoader(DATA, 40) if validate else None
    trainer.fit(module, loader or DataLoader(Indexed(DATA), batch_size), validation, ckpt_path=resume)
    return {"module": module.state_dict(), "record": callback.recorder.state_dict()}


def flagged(folder):
    table = pd.read_csv(folder / "labels.csv")
    assert sorted(table["row"]) == list(range(ROWS))
    return sorted(table["row"][table["flagged"]])


def test_the_schedule_runs_and_validation_leaves_no_trace(tmp_path):
    module = Classifier()
    assert_close(fitted(tmp_path / "a", module, validate=True), fitted(tmp_path / "b"), rtol=0, atol=0)
    assert module.loss.epoch == 5 and module.loss.noise_matrix.diagonal().min() < 0.99
    assert flagged(tmp_path / "a") == WRONG and not module.loss._forward_hooks


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
def test_low_precision_keeps_a_float32_state(precision, tmp_path):
    state = fitted(tmp_path, precision=precision)
    assert state["module"]["loss.table._extra_state"].dtype == torch.float32
    assert flagged(tmp_path) == WRONG


def test_accumulating_equals_a_larger_batch(tmp_path):
    whole = fitted(tmp_path / "a", Classifier(TCRLoss(ROWS, 3, squeeze_from=2)), 21)
    assert_close(
        fitted(tmp_path / "b", Classifier(TCRLoss(ROWS, 3, squeeze_from=2)), 7, accumulate_grad_batches=3), whole
    )


def test_a_resumed_run_equals_the_unbroken_one(tmp_path):
    unbroken = fitted(tmp_path / "a", saving=ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1))
    for epoch in (1, 3):
        assert_close(fitted(tmp_path / str(epoch), resume=tmp_path / f"epoch={epoch}.ckpt"), unbroken, rtol=0, atol=0)
    assert (tmp_path / "3" / "labels.csv").read_bytes() == (tmp_path / "a" / "labels.csv").read_bytes()


def test_any_loss_can_be_recorded(tmp_path):
    class Plain(Classifier):
        def training_step(self, batch):
            logits = self.network(batch[0])
            self.recorder(logits, *batch[1:])
            return self.loss(logits, batch[1])

    with pytest.raises(InputError, match="Recorder"):
        fitted(tmp_path / "a", Plain(nn.CrossEntropyLoss()))
    module = Plain(nn.CrossEntropyLoss())
    module.recorder = Recorder(ROWS, 3)
    fitted(tmp_path / "a", module)
    fitted(tmp_path / "b", Classifier(GCELoss()))
    assert flagged(tmp_path / "a") == flagged(tmp_path / "b") == WRONG


def test_a_taken_folder_is_refused_before_training(tmp_path):
    (tmp_path / "labels.csv").touch()
    module = Classifier()
    with pytest.raises(InputError, match="overwrite=True"):
        fitted(tmp_path, module)
    assert not module.loss.record.visits.any()


def as_rank(folder):
    state = fitted(folder / "run", batch_size=8, strategy="ddp", devices=2, plugins=[TorchElasticEnvironment()])
    torch.save(state, folder / os.environ["RANK"])


def test_two_processes_with_a_padding_sampler_equal_one(two_processes, tmp_path):
    class BothRanks(torch.utils.data.DistributedSampler):
        """The batches that two ranks make between them."""

        def __iter__(self):
            shares = []
            for self.rank in (0, 1):
                shares.append(torch.tensor(list(super().__iter__())).view(-1, 8))
            return iter(torch.cat(shares, 1).flatten().tolist())

        def __len__(self):
            return ROWS + 1

    two_processes(__file__)
    alone = fitted(tmp_path / "alone", loader=DataLoader(Indexed(DATA), 16, sampler=BothRanks(DATA, 2, 0)))
    for rank in "01":
        assert_close(torch.load(tmp_path / rank), alone, atol=1e-4, rtol=1e-4)
    assert flagged(tmp_path / "run") == WRONG
