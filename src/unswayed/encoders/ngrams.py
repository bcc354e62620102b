"""Hashed character n-grams: spelling, for languages that a pretrained encoder reads badly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

WIDTH = 1024
_BUCKETS = 2**16


@dataclass(frozen=True)
class NgramEncoder:
    """TF-IDF over many buckets, folded with alternating signs into a few hundred columns."""

    rarity: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str]) -> NgramEncoder:
        sample = texts[:: max(1, len(texts) // 50_000)]
        holders = np.bincount(_counts(sample).indices, minlength=_BUCKETS)
        # An n-gram that one text alone holds links no rows, and would only add noise when folded.
        return cls((np.log((1 + len(sample)) / (1 + holders)) * (holders > 1)).astype(np.float32))

    def transform(self, texts: Sequence[str]) -> np.ndarray:
        buckets = np.arange(_BUCKETS)
        signed = self.rarity * (1 - 2 * (buckets // WIDTH % 2)).astype(np.float32)
        fold = sparse.csr_matrix((signed, (buckets, buckets % WIDTH)))
        parts = [_counts(texts[start : start + 10_000]).log1p() @ fold for start in range(0, len(texts), 10_000)]
        return np.concatenate([normalize(part.toarray()) for part in parts])


def _counts(texts: Sequence[str]) -> sparse.csr_matrix:
    options = {"ngram_range": (3, 5), "strip_accents": "unicode", "alternate_sign": False, "norm": None}
    hasher = HashingVectorizer(analyzer="char_wb", n_features=_BUCKETS, dtype=np.float32, **options)
    return hasher.transform(text[:2000] for text in texts)
