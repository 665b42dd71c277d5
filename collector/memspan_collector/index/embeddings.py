"""Compares texts by meaning. Their vectors are cached in the index, and erased along with it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from memspan_collector.batching import batched
from memspan_collector.embedding_model import EmbeddingModel
from memspan_collector.index.database import Database
from memspan_collector.index.tables import hashed
from memspan_collector.progress import Progress

_MAX_CHARACTERS = 1_000
_TEXTS_PER_WRITE = 100
_UNRELATED = (
    "The invoice is due at the end of the month.",
    "Plays the cello in an orchestra.",
    "Is allergic to penicillin.",
    "The server restarts every night.",
    "Her brother lives near the coast.",
)


class Embeddings:
    """Implements `Meaning`. Not thread-safe."""

    def __init__(
        self, model: EmbeddingModel, database: Database, reset_id: int, progress: Progress
    ) -> None:
        self._model, self._database = model, database
        self._reset_id, self._progress = reset_id, progress
        self._vectors: dict[int, NDArray[np.float16]] = {}

    def similarities(self, text: str, others: Sequence[str]) -> list[float]:
        vectors = self._vectors_of([text, *others])
        cosines = vectors[1:] @ vectors[0]
        return [(float(cosine) - self._floor) / (1 - self._floor) for cosine in cosines]

    @cached_property
    def _floor(self) -> float:
        """The cosine of unrelated texts. It is near 0 for some models, and 0.7 for others."""
        return fmean(float(a @ b) for a, b in combinations(self._vectors_of(_UNRELATED), 2))

    def _vectors_of(self, texts: Sequence[str]) -> NDArray[np.float32]:
        texts = [text[:_MAX_CHARACTERS] for text in texts]
        keys = [hashed(f"{self._model.fingerprint} {text}") for text in texts]
        missing = {k: text for k, text in zip(keys, texts, strict=True) if k not in self._vectors}
        query = "SELECT key, vector FROM embeddings WHERE key IN (...)"
        for key, vector in self._database.among(query, missing):
            self._vectors[key] = np.frombuffer(vector, np.float16)
            del missing[key]
        self._embed(missing)
        return np.array([self._vectors[key] for key in keys], np.float32)

    def _embed(self, texts: dict[int, str]) -> None:
        # The reset id keeps out the vectors of text that `erase` removed since it was read.
        insert = "INSERT OR IGNORE INTO embeddings SELECT ?, ? FROM state WHERE reset_id = ?"
        done = 0
        for keys in batched(list(texts), _TEXTS_PER_WRITE):
            self._vectors.update((k, self._model.embed(texts[k]).astype(np.float16)) for k in keys)
            with self._database.writing():
                rows = ((key, self._vectors[key].tobytes(), self._reset_id) for key in keys)
                self._database.many(insert, rows)
            done += len(keys)
            self._progress("Embedding memories", done, len(texts))
