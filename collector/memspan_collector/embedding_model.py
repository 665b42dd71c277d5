"""Loads and runs the local ONNX embedding model of the `semantic` extra."""

from __future__ import annotations

import functools
import importlib.util
import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memspan_collector import formatting
from memspan_collector.errors import MemspanError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT, OFF = "Xenova/all-MiniLM-L6-v2", "off"
VARIABLE = "MEMSPAN_EMBEDDING_MODEL"

_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
# Where repositories keep their weights, smallest first.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 128
_ERRORS_ONLY = 3

_log = logging.getLogger("memspan")
_loading = threading.Lock()


class EmbeddingModel:
    """Thread-safe."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        loaded: Any = Tokenizer.from_file(str(tokenizer))
        # From tokenizers 1.0, a tokenizer must be compiled before use.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # Threads that spin between calls take the processor from the agent on the same machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        file = weights.stat()
        self.fingerprint = f"{weights.resolve()} {file.st_size} {file.st_mtime_ns}"
        """Changes when the weights are replaced, so that their cached vectors are not reused."""

    def embed(self, text: str) -> NDArray[np.float32]:
        """Return the unit vector of the text's beginning.

        Texts are not batched: a quantized model's result depends on the rest of its batch.
        """
        import numpy as np

        encoded = self._tokenizer.encode(text.encode(errors="replace").decode())
        tokens = np.array(encoded.ids, np.int64)[np.array(encoded.attention_mask, bool)]
        ids = tokens[None, :_MAX_TOKENS]
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {name: given.get(name, np.zeros_like(ids)) for name in self._inputs}
        # The first output has a vector for each token, or already one for the whole text.
        vector = np.atleast_2d(self._session.run(None, inputs)[0][0]).mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)


def load(name: str) -> EmbeddingModel | None:
    """Return the model in a folder or a Hugging Face repository, or None to do without one.

    Only the default may be missing. A model that the user named raises MemspanError instead.
    """
    with _loading:
        return None if name == OFF else _load(name)


@functools.cache
def _load(name: str) -> EmbeddingModel | None:
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        if name == DEFAULT:
            return None
        raise MemspanError(f"The embedding model {name} needs memspan's `semantic` extra.")
    try:
        model = EmbeddingModel(*(_in_folder(Path(name)) if Path(name).is_dir() else _fetch(name)))
        model.embed("A model of another kind fails here, and not in the middle of a query.")
    except Exception as error:  # ONNX Runtime and tokenizers raise plain Exception
        problem = f"Cannot load the embedding model {name}: {formatting.shorten(str(error), 200)}"
        advice = f"Set {VARIABLE} to a folder that holds a model, or to `{OFF}`."
        if name != DEFAULT:
            raise MemspanError(f"{problem} {advice}") from error
        _log.warning("memspan: %s Facts are compared by their words alone. %s", problem, advice)
        return None
    return model


def _in_folder(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"the folder needs {_TOKENIZER} and model.onnx or onnx/model.onnx.")
    return folder / _TOKENIZER, weights


def _fetch(repository: str) -> tuple[Path, Path]:
    """Return the model's files from Hugging Face's cache. Only the first use needs the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    if repository.startswith((".", "~")) or Path(repository).is_absolute():
        raise FileNotFoundError("there is no such folder.")
    tokenizer, *weights = (try_to_load_from_cache(repository, f) for f in (_TOKENIZER, *_WEIGHTS))
    cached = next((path for path in weights if isinstance(path, str)), None)
    if isinstance(tokenizer, str) and cached:
        return Path(tokenizer), Path(cached)
    _log.warning(
        "memspan: Downloading the embedding model %s from Hugging Face, once. It runs on this "
        "machine, and none of your text is sent. %s=%s does without it.",
        *(repository, VARIABLE, OFF),
    )
    tokenizer = hf_hub_download(repository, _TOKENIZER)
    for name in _WEIGHTS:
        try:
            return Path(tokenizer), Path(hf_hub_download(repository, name))
        except EntryNotFoundError:
            continue
    raise FileNotFoundError("the repository has no ONNX weights.")
