"""Finds the name of a provider's embedding model, by the attribute names that libraries use."""

import functools
from types import MemberDescriptorType

_EMBEDDERS = frozenset(
    prefix + name
    for prefix in ("", "_")
    for name in (
        *("embedder", "embedding", "embeddings", "embedding_function"),
        *("embedding_model", "embed_model"),
    )
)
_MODEL_NAMES = ("model", "model_name", "_model_name", "model_id", "embedding_model")
_MAX_NAME = 200


def embedder_of(provider: object) -> str | None:
    """Only plain attributes are read, because a property could load a model or send a request."""
    attributes = getattr(provider, "__dict__", {})
    held = [attributes[name] for name in sorted(attributes.keys() & _EMBEDDERS)]
    held += [getattr(provider, name, None) for name in _slots(type(provider))]  # type: ignore[arg-type]
    for embedder in held:
        fields = getattr(embedder, "__dict__", {})
        config = getattr(fields.get("config"), "__dict__", {})
        for name in (embedder, *map(fields.get, _MODEL_NAMES), *map(config.get, _MODEL_NAMES)):
            if type(name) is str and 0 < len(name) <= _MAX_NAME:
                return name
    return None


@functools.lru_cache(maxsize=256)
def _slots(cls: type) -> list[str]:
    return sorted(n for n in _EMBEDDERS if isinstance(getattr(cls, n, None), MemberDescriptorType))
