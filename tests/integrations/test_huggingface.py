import os

import datasets
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer, TrainingArguments

from unswayed import InputError
from unswayed.integrations.huggingface import UnswayedTrainer
from unswayed.losses import DecouplingLoss, GCELoss, PSDRLoss, TCRLoss

# An odd number, so that a sampler for two processes has to repeat a row.
ROWS, WRONG, NAMES = 63, [4, 50], ["ant", "bee", "cow"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "nest", "honey", "milk"]
TOKENIZER = BertTokenizer({word: number for number, word in enumerate(WORDS)})
TEXTS = [" ".join([WORDS[5 + row % 3]] * (8 + row % 4)) for row in range(ROWS)]
LABELS = [(row + (row in WRONG)) % 3 for row in range(ROWS)]
DATA = datasets.Dataset.from_dict({"text": TEXTS, "label": LABELS, "index": [7] * ROWS, **TOKENIZER(TEXTS)})


def build(folder, loss=None, psdr=None, data=DATA, collator=None, dropout=0.0, batch=16, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": 0.0}
    config = BertConfig(vocab_size=8, id2label=dict(enumerate(NAMES)), initializer_range=0.2, **sizes, **dropouts)
    usual = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "save_strategy": "no", "num_train_epochs": 5}
    arguments = TrainingArguments(folder, per_device_train_batch_size=batch, learning_rate=0.02, **usual | options)
    model = BertForSequenceClassification(config)
    return UnswayedTrainer(model, arguments, collator, data, DATA, processing_class=TOKENIZER, loss=loss, psdr=psdr)


def trained(trainer, resume=None):
    trainer.train(resume)
    return {"last layer": trainer.model.classifier.weight.detach(), **trainer._parts.state_dict()}


def flagged(trainer, folder):
    table = pd.read_csv(trainer.write_report(folder) / "labels.csv")
    assert sorted(table["row"]) == list(range(ROWS))
    return sorted(table["row"][table["flagged"]])


def test_the_index_outlives_the_stripping_of_columns_and_evaluation_leaves_no_trace(tmp_path):
    trainer = build(tmp_path, eval_strategy="epoch")
    assert_close(trained(trainer), trained(build(tmp_path)), rtol=0, atol=0)
    assert trainer.recorder.labels.tolist() == LABELS and trainer.train_dataset is DATA
    assert trainer.loss.epoch == 4 and trainer.loss.noise_matrix.diagonal().min() < 0.99
    assert trainer.predict(DATA).predictions.argmax(1).tolist() == [row % 3 for row in range(ROWS)]
    assert flagged(trainer, tmp_path / "run") == WRONG
    assert pd.read_csv(tmp_path / "run" / "labels.csv").set_index("row").loc[4].tolist()[1:3] == ["cow", "bee"]
    assert TEXTS[4] in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_a_collator_that_picks_its_columns_and_a_list_of_rows(tmp_path):
    def collate(rows):
        inputs = TOKENIZER([row["text"] for row in rows], padding=True, return_tensors="pt")
        return {**inputs, "labels": torch.tensor([row["label"] for row in rows])}

    own = build(tmp_path, data=DATA.to_list(), collator=collate, remove_unused_columns=False)
    assert_close(trained(own), trained(build(tmp_path)))


def test_batches_of_like_length_keep_their_indices(tmp_path):
    trainer = build(tmp_path, train_sampling_strategy="group_by_length", num_train_epochs=1)
    trainer.train()
    assert trainer.recorder.labels.tolist() == LABELS


def test_mixed_precision_keeps_a_float32_state(tmp_path):
    trainer = build(tmp_path, bf16=True)
    dtypes = []
    trainer.model.classifier.register_forward_hook(lambda layer, inputs, logits: dtypes.append(logits.dtype))
    assert trained(trainer)["loss.table._extra_state"].dtype == torch.float32
    assert set(dtypes) == {torch.bfloat16} and flagged(trainer, tmp_path / "run") == WRONG


def test_accumulating_equals_a_larger_batch(tmp_path):
    # Adam and clipping would hide a loss of the wrong scale.
    options = {"optim": "sgd", "max_grad_norm": 0, "num_train_epochs": 2}
    whole = trained(build(tmp_path, TCRLoss(ROWS, 3), batch=21, **options))
    assert_close(trained(build(tmp_path, TCRLoss(ROWS, 3), batch=7, gradient_accumulation_steps=3, **options)), whole)


def test_psdr_adds_the_divergence_of_two_passes(tmp_path):
    trainer, logits = build(tmp_path, GCELoss(), PSDRLoss(3), dropout=0.3, max_steps=1), []
    trainer.model.classifier.register_forward_hook(lambda layer, inputs, output: logits.append(output.detach()))
    labels = []
    trainer.loss.register_forward_pre_hook(lambda loss, batch: labels.append(batch[1]))
    value = trainer.train().training_loss
    p, q = (view.softmax(1) for view in logits)
    gce, divergence = (1 - p[range(16), labels[0]] ** 0.7) / 0.7, (p * (p / q).log()).sum(1)
    assert divergence.mean() > 1e-3 and value == pytest.approx((gce + 3 * divergence).mean().item(), rel=1e-4)


def test_a_resumed_run_equals_the_unbroken_one(tmp_path):
    unbroken = trained(build(tmp_path, dropout=0.1, save_strategy="steps", save_steps=2))
    for step in (8, 10):  # Between two epochs, and within one.
        resumed = trained(build(tmp_path, dropout=0.1), str(tmp_path / f"checkpoint-{step}"))
        assert_close(resumed, unbroken, rtol=0, atol=0)
    with pytest.raises(InputError, match="no state of this loss"):
        build(tmp_path, TCRLoss(ROWS, 3)).train(True)
    with pytest.raises(InputError, match="another data set"):
        build(tmp_path, data=DATA.shuffle(0)).train(str(tmp_path / "checkpoint-8"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda folder: build(folder, torch.nn.CrossEntropyLoss()), "one of unswayed.losses"),
        (lambda folder: build(folder, DecouplingLoss()), "single network"),
        (lambda folder: build(folder, GCELoss(reduction="sum")), "reduction"),
        (lambda folder: build(folder, label_smoothing_factor=0.1), "smoothing"),
        (lambda folder: build(folder, TCRLoss(99, 3)).train(), "99 rows"),
        (lambda folder: build(folder, data=DATA.to_iterable_dataset(), max_steps=2).train(), "a length"),
        (lambda folder: build(folder, data=DATA.remove_columns("label")).train(), "no labels"),
        (lambda folder: build(folder).write_report(), "train first"),
    ],
)
def test_mistakes_are_named(mistake, message, tmp_path):
    with pytest.raises(InputError, match=message):
        mistake(tmp_path)


def as_rank(folder):
    options = {"batch": 8, "train_sampling_strategy": "sequential", "ddp_backend": "gloo"}
    trainer = build(folder, save_strategy="epoch", **options)
    state = trained(trainer)
    assert trainer.args.world_size == 2
    assert (trainer.write_report(folder / "run") is None) == (os.environ["RANK"] == "1")
    assert_close(trained(build(folder, **options), str(folder / "checkpoint-8")), state)
    torch.save(state, folder / os.environ["RANK"])


def test_two_processes_with_a_padding_sampler_equal_one(two_processes, tmp_path):
    two_processes(__file__)
    trainer = build(tmp_path)
    trainer._get_train_sampler = lambda dataset: [*range(ROWS), 0]
    alone = trained(trainer)
    for rank in "01":
        assert_close(torch.load(tmp_path / rank), alone, atol=1e-3, rtol=1e-3)
    table = pd.read_csv(tmp_path / "run" / "labels.csv")
    assert len(table) == ROWS and sorted(table["row"][table["flagged"]]) == WRONG
