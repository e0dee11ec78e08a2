"""A prediction as plain data, which can leave the student's process as JSON.

Every prediction is judged in this form, so the grader and the live notebook cannot disagree.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

MOST_VALUES = 10_000
LONGEST_TEXT = 10_000
DEEPEST = 10

_COLLECTIONS = {"list": list, "tuple": tuple, "set": frozenset}


@dataclass(frozen=True)
class Other:
    """What is kept of a value that is not of a built-in type, such as a CUDA constant."""

    type_name: str
    text: str
    name: str | None = None
    number: float | None = None

    def __str__(self) -> str:
        return self.text


def plain(value: object) -> Any:
    return decode(encode(value))


def type_name(value: object) -> str:
    """Of the value that this plain one was made from."""
    if isinstance(value, Other):
        return value.type_name
    return "set" if isinstance(value, frozenset) else type(value).__name__


def encode(value: object) -> list[Any]:
    """A tag and its content. Of a value that is huge or cannot be read, only the type is kept."""
    try:
        return _encode(value, itertools.count(), depth=0)
    except Exception:
        return ["other", type(value).__name__, "", None, None]


def _encode(value: object, counter: Iterator[int], depth: int) -> list[Any]:
    if next(counter) > MOST_VALUES or depth > DEEPEST:
        raise OverflowError
    if isinstance(value, np.ndarray | np.generic):
        if value.size > MOST_VALUES:
            raise OverflowError
        value = value.tolist()
    if isinstance(value, Other):
        number = None if value.number is None else _encode(value.number, counter, depth)
        return ["other", value.type_name, value.text, value.name, number]
    if value is ...:
        return ["blank"]
    if value is None or isinstance(value, bool):
        return ["constant", value]
    # JSON has no NaN, and JupyterLab would round a long integer when it saves the notebook.
    if type(value) in (int, float):
        return [type(value).__name__, repr(value)]
    if isinstance(value, str) and not hasattr(value, "name"):
        return ["str", value[:LONGEST_TEXT].encode("utf-8", "replace").decode()]
    if isinstance(value, dict):
        return ["dict", [_encode(item, counter, depth + 1) for item in value.items()]]
    if isinstance(value, list | tuple | set | frozenset):
        tag = "list" if isinstance(value, list) else "tuple" if isinstance(value, tuple) else "set"
        return [tag, [_encode(item, counter, depth + 1) for item in value]]
    return _encode(_other(value), counter, depth)


def _other(value: object) -> Other:
    name = getattr(value, "name", None)
    number: float | None = None
    if isinstance(value, Real):
        number = int(value) if isinstance(value, Integral) else float(value)
    text = str(value)[:LONGEST_TEXT]
    return Other(type(value).__name__, text, name if isinstance(name, str) else None, number)


def decode(data: object) -> Any:
    """The data may be forged: whatever `encode` could not have given raises ValueError."""
    try:
        return _decode(data)
    except (TypeError, RecursionError) as error:
        raise ValueError("it is not an encoded value") from error


def _decode(data: object) -> Any:
    match data:
        case ["blank"]:
            return ...
        case ["constant", None | bool() as value] | ["str", str(value)]:
            return value
        case ["int", str(text)]:
            return int(text)
        case ["float", str(text)]:
            return float(text)
        case ["dict", list(items)]:
            return dict(map(_decode, items))
        case [str(tag), list(items)] if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(_decode, items))
        case ["other", str(kind), str(text), None | str() as name, None]:
            return Other(kind, text, name)
        case ["other", str(kind), str(text), None | str() as name, ["int" | "float", _] as number]:
            return Other(kind, text, name, _decode(number))
    raise ValueError("it is not an encoded value")
