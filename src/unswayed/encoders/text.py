"""Pretrained text encoders, from sentence-transformers."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from unswayed.data.dataset import Dataset
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.base import Encoded, texts_of
from unswayed.encoders.engines import PADDING
from unswayed.encoders.pretrained import PretrainedEncoder
from unswayed.errors import InputError
from unswayed.files import cache_folder, staged

ENGLISH_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# An English vocabulary keeps English words whole and cuts those of other languages into scraps.
_LEAST_LETTERS_PER_ENGLISH_TOKEN = 3.3
# No encoder reads this far, and tokenising the rest of a book would be wasted.
_MOST_CHARACTERS = 20_000
_LOADING = Lock()


def is_english(texts: Sequence[str], english: Backbone) -> bool:
    tokenizer = Tokenizer.from_file(str(english.folder / "tokenizer.json"))
    tokenizer.no_padding()
    sample = [text[:1000] for text in texts[:: max(1, len(texts) // 500)]]
    encodings = tokenizer.encode_batch(sample, add_special_tokens=False)
    tokens = [token.removeprefix("##") for encoding in encodings for token in encoding.tokens]
    letters = [0 if token == "[UNK]" else len(token) for token in tokens if token.strip("[]").isalpha()]
    return not letters or float(np.mean(letters)) >= _LEAST_LETTERS_PER_ENGLISH_TOKEN


class TextEncoder(PretrainedEncoder):
    def __init__(self, backbone: Backbone, precision: str = "auto") -> None:
        super().__init__(backbone, "text", precision)

    def prepare(self, content: bytes) -> np.ndarray:
        return np.array(self._tokenizer.encode(content.decode()[:_MOST_CHARACTERS]).ids or [0], np.int64)

    def encode_column(self, dataset: Dataset, column: str) -> Encoded:
        texts = texts_of(dataset, column)
        return self.encode(lambda row: texts[row].encode(errors="replace"), len(texts), "Encoding text")

    def network(self) -> nn.Module:
        try:
            model = self._load()
            tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
            tokenizer.no_padding()
            tokenizer.enable_truncation(min(model.max_seq_length, 512))
            network = _SentenceFeatures(model).eval()
            with torch.no_grad():
                network(torch.tensor([tokenizer.encode("A trial.").ids]))
        except MemoryError:
            raise
        except Exception as error:  # Each architecture refuses a file in its own way.
            cause = str(error).partition("\n")[0]
            raise InputError(f"The encoder '{self.backbone.name}' cannot be loaded ({cause}).") from error
        # Kept on disk, so that later runs need not import transformers.
        with staged(self._tokenizer_path) as draft:
            tokenizer.save(str(draft))
        return network

    @property
    def _tokenizer_path(self) -> Path:
        return cache_folder("networks") / f"{self._key}-tokenizer.json"

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        with _LOADING:
            with suppress(Exception):  # The library raises no narrower type for a missing or damaged file.
                return Tokenizer.from_file(str(self._tokenizer_path))
            self.network()
        return Tokenizer.from_file(str(self._tokenizer_path))

    def _load(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        options = {"use_safetensors": True, "dtype": torch.float32}
        return SentenceTransformer(
            str(self.backbone.folder), device="cpu", trust_remote_code=False, model_kwargs=options
        )

    def probes(self) -> list[np.ndarray]:
        sentence = "The parcel arrived two days late, and nobody answered when we rang to ask why. "
        texts = [sentence, "Thanks!", "Which river is the longest in Europe?", sentence * 6]
        return [self.prepare(text.encode()) for text in texts]


class _SentenceFeatures(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        inputs = {"input_ids": tokens.clamp(min=0), "attention_mask": (tokens != PADDING).long()}
        return self.model(inputs)["sentence_embedding"]
