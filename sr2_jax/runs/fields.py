"""Between `Settings` and its dotted fields, such as "model.width": types, bounds and spelling."""

import dataclasses
import difflib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from sr2_jax.errors import UserError
from sr2_jax.settings import Settings


def _walk(group: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field, Any]]:
    for field in dataclasses.fields(group):
        value = getattr(group, field.name)
        if dataclasses.is_dataclass(field.type):
            yield from _walk(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field, value


FIELDS = {name: field for name, field, _ in _walk(Settings())}
KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def flatten(settings: Settings) -> dict[str, Any]:
    return {name: value for name, _, value in _walk(settings)}


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        group, _, leaf = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[leaf] = value
    return nested


def unnest(nested: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in nested.items():
        group = isinstance(value, Mapping)
        values |= {f"{name}.{leaf}": v for leaf, v in value.items()} if group else {name: value}
    return values


def _field(name: str) -> dataclasses.Field:
    if name not in FIELDS:
        close = [known for known in FIELDS if known.endswith(f".{name.rpartition('.')[2]}")]
        close = close or difflib.get_close_matches(name, FIELDS, n=2)
        hint = f"Did you mean {' or '.join(close)}?" if close else "docs/configs.md lists them."
        raise UserError(f"The config has no field {name}. {hint}")
    return FIELDS[name]


def _accepts(kind: Any, value: Any) -> bool:
    origin = get_origin(kind)
    if origin is Literal:
        return value in get_args(kind)
    if origin is Callable:
        return callable(value)
    if origin is not None:
        return any(_accepts(option, value) for option in get_args(kind))
    return type(value) is kind or (kind is float and isinstance(value, float))


def _describe(kind: Any) -> str:
    origin = get_origin(kind)
    if origin is Literal:
        return " or ".join(get_args(kind))
    if origin is Callable:
        return "a class or function, set in a config file"
    if origin is not None:
        return ", or ".join(
            _describe(option) for option in get_args(kind) if option is not type(None)
        )
    return KIND_NAMES[kind]


def checked(name: str, value: Any) -> Any:
    """The value as the field stores it, if it is of the field's kind and within its bounds."""
    field = _field(name)
    value = value.item() if hasattr(value, "dtype") and not callable(value) else value  # NumPy's
    if field.type is float and type(value) is int:
        value = float(value)
    if field.type is int and type(value) is float and value.is_integer():
        value = int(value)
    if not _accepts(field.type, value):
        raise UserError(f"{name} must be {_describe(field.type)}, not {value!r}.")
    if field.metadata and not field.metadata["low"] <= value <= field.metadata["high"]:
        low, high = field.metadata["low"], field.metadata["high"]
        raise UserError(f"{name} must be from {low:,} to {high:,}, not {value}.")
    return value


def parse(name: str, text: str) -> Any:
    """A field's value from the command line."""
    kind, value = _field(name).type, text
    if kind is bool:
        return checked(name, {"true": True, "false": False}.get(text.lower(), text))
    try:
        return checked(name, float(text) if kind in (int, float) else value)
    except ValueError:
        return checked(name, text)


def build(values: Mapping[str, Any]) -> Settings:
    """Checked settings. Fields that are left out take the paper's values."""
    nested = nest({name: checked(name, value) for name, value in values.items()})
    for field in dataclasses.fields(Settings):
        if dataclasses.is_dataclass(field.type) and field.name in nested:
            nested[field.name] = field.type(**nested[field.name])  # type: ignore[operator]
    settings = Settings(**nested)

    model = settings.model
    multiple = model.heads * (2 if model.rotary else 1)
    if model.mixer == "attention" and model.width % multiple:
        raise UserError(
            f"model.width={model.width} must be a multiple of {multiple} for "
            f"model.heads={model.heads}{' with rotary positions' if model.rotary else ''}."
        )
    if model.mixer == "geometry" and model.prefix:
        raise UserError("A prefix has no place in model.mixer=geometry. Set model.prefix=0.")
    return settings


def as_json(settings: Settings) -> dict[str, Any]:
    """Dotted fields, with a user's own function or class given by its name."""
    return {
        name: f"own:{getattr(value, '__name__', type(value).__name__)}"
        if callable(value)
        else value
        for name, value in flatten(settings).items()
    }
