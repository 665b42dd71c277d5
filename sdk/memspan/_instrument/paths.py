"""Reads values out of a call's arguments and result, by field name or by dotted path."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from memspan._signals import reraise_signal


class Missing(Exception):
    """A step of a path does not exist. The message must hold none of the user's text."""


def field(holder: object, name: str, default: Any = None) -> Any:
    """Return a mapping's item or an object's attribute, or the default if reading it fails."""
    try:
        if type(holder) is dict or isinstance(holder, Mapping):  # the first check is much faster
            return holder.get(name, default)
        return getattr(holder, name, default)
    except Exception as error:  # a property may raise anything
        reraise_signal(error)
        return default


def first_field(holder: object, *names: str) -> Any:
    """Return the first of the named fields that is not empty, or None."""
    return next(filter(None, (field(holder, name) for name in names)), None)


def present_fields(holder: object, names: Iterable[str]) -> dict[str, Any]:
    """Return the named fields that are not empty."""
    return {name: value for name in names if (value := field(holder, name))}


def has_base(instance: object, class_name: str) -> bool:
    """Like `isinstance`, for a class whose library must not be imported."""
    return any(cls.__name__ == class_name for cls in type(instance).__mro__)


def root(path: str) -> str:
    return path.partition(".")[0]


def only_step(path: str) -> str | None:
    """Return the step after the root, or None unless the path has exactly one such step."""
    steps = path.split(".")[1:]
    return steps[0] if len(steps) == 1 else None


def follow(path: str, roots: Mapping[str, Any]) -> Any:
    """Return the value at a path whose steps are keys, attributes or indexes. JSON is decoded."""
    if path in roots and "." not in path:
        return roots[path]
    first, *steps = path.split(".")
    if first not in roots:
        raise Missing(f"{first} was not passed")
    value = roots[first]
    for step in steps:
        if value is None:
            return None
        value = _step(decoded(value), step)
    return value


def decoded(value: Any) -> Any:
    """Return the object or array that JSON text encodes, and any other value unchanged."""
    if isinstance(value, (str, bytes)) and value.lstrip()[:1] in ("{", "[", b"{", b"["):
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            pass
    return value


def _step(value: Any, step: str) -> Any:
    is_text = isinstance(value, (str, bytes))
    try:
        if isinstance(value, Mapping):
            if step in value:  # reading a missing key would change a defaultdict
                return value[step]
        elif not is_text and step.lstrip("-").isdigit():
            if not isinstance(value, Iterator):
                return value[int(step)]
        elif not is_text and hasattr(value, step):
            return getattr(value, step)
        elif isinstance(value, Sequence) and hasattr(value, "keys"):  # a database row
            return value[step]  # type: ignore[call-overload]
    except (IndexError, KeyError, TypeError) as error:
        reraise_signal(error)
    raise Missing(f"a {type(value).__name__} has no {step!r}")
