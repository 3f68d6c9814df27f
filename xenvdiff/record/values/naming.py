"""The dotted names of a container's parts."""

from __future__ import annotations

import dataclasses
import enum
import numbers
import types
from collections import Counter
from typing import Any, Container

from ..ownership import is_users_class
from ..process.privacy import fingerprint, scrub_key


def join(prefix: str, part: str) -> str:
    return f"{prefix}.{part}" if prefix else part


def is_code(value: Any) -> bool:
    """Imports, functions and classes: parts of a namespace that nobody expects to be recorded."""
    code = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
    return issubclass(type(value), code) or type(value).__module__ in ("typing", "__future__")


def is_users_object(value: Any) -> bool:
    return is_users_class(type(value))


def is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def key_names(keys: list[Any], shown: Container[str] | None) -> list[str]:
    """With `shown`, any other text is the user's data, and only its fingerprint is a name."""
    names = [_key(key, place, shown) for place, key in enumerate(keys)]
    if shown is not None and len(set(names)) < len(names):
        uses: Counter[str] = Counter()
        # Sorted, so that the order of insertion does not decide which key gets which name.
        for place in sorted(range(len(keys)), key=lambda at: _key(keys[at], at, None)):
            uses[names[place]] += 1
            if uses[names[place]] > 1:
                names[place] += f"#{uses[names[place]]}"
    return names


def _key(key: Any, place: int, shown: Container[str] | None) -> str:
    if isinstance(key, enum.Enum):
        return key.name
    if isinstance(key, tuple):
        return ",".join(_key(part, place, shown) for part in key)
    if isinstance(key, str) or hasattr(key, "__fspath__"):
        text = scrub_key(str(key))
        return text if shown is None or str(key) in shown else fingerprint(text)
    # Other objects print their address, which no second run shares.
    return scrub_key(str(key)) if isinstance(key, numbers.Number) else str(place)


def has_librarys_keys(mapping: Any) -> bool:
    """True for a state_dict, and for a mapping of a library's own class."""
    if type(mapping).__module__ in ("builtins", "collections"):
        return hasattr(mapping, "_metadata") or is_optimizer_state(mapping)
    return not is_users_object(mapping)


def is_optimizer_state(value: Any) -> bool:
    return type(value) is dict and value.keys() == {"state", "param_groups"}
