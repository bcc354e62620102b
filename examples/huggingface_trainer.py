"""The Hugging Face Trainer, on made-up messages with 20% wrong labels.

The model is tiny and new, so that this runs offline. Put AutoModelForSequenceClassification.from_pretrained(...)
and its tokenizer in their place.
"""

import random

from datasets import Dataset
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer, TrainingArguments, set_seed

from unswayed.integrations.huggingface import UnswayedTrainer

set_seed(0)
topics = {
    "billing": "invoice refund charge card",
    "delivery": "parcel late courier box",
    "login": "password code",
}
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(topics.values()).split()]
tokenizer = BertTokenizer({word: number for number, word in enumerate(words)})


def messages(rows, wrong_share):
    texts = [" ".join(random.choices(list(topics.values())[row % 3].split(), k=8)) for row in range(rows)]
    labels = [(row + (random.random() < wrong_share)) % 3 for row in range(rows)]
    return Dataset.from_dict({"text": texts, "label": labels, **tokenizer(texts)})


sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = BertForSequenceClassification(BertConfig(vocab_size=len(words), id2label=dict(enumerate(topics)), **sizes))
arguments = TrainingArguments(
    "checkpoints", num_train_epochs=5, per_device_train_batch_size=32, learning_rate=5e-3, report_to="none"
)

trainer = UnswayedTrainer(model, arguments, train_dataset=messages(300, 0.2), processing_class=tokenizer)
trainer.train()

print(f"Ranked labels: {trainer.write_report()}")
result = trainer.predict(messages(90, 0))
print(f"Test accuracy: {(result.predictions.argmax(1) == result.label_ids).mean():.3f}")
