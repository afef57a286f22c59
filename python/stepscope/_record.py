"""A JSON object whose fields are attributes."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, ClassVar, Iterator, Mapping  # noqa: UP035 (for Python 3.8)


class Record(Mapping[str, Any]):
    """A subclass declares the types of its fields. Fields that it does not declare are there all the same.

    A name that Python reserves gets an underscore: `rank.class_` is `rank["class"]`.
    """

    _subclasses: ClassVar[dict[str, type[Record]]] = {}
    _field_classes: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls) -> None:
        # The annotations stay text, since older versions of Python cannot evaluate them.
        cls._field_classes = dict(cls._field_classes)
        for field, annotation in getattr(cls, "__annotations__", {}).items():
            for word in re.findall(r"\w+", annotation):
                if word in Record._subclasses:
                    cls._field_classes[field] = Record._subclasses[word]
        Record._subclasses.setdefault(cls.__name__, cls)

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        self._wrapped: dict[str, Any] = {}

    def to_dict(self) -> dict[str, Any]:
        """The JSON object itself."""
        return self._fields

    def __getitem__(self, name: str) -> Any:
        if name not in self._wrapped:
            self._wrapped[name] = _wrap(self._fields[name], self._field_classes.get(name, Record))
        return self._wrapped[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *("class_" if name == "class" else name for name in self._fields)]

    def __repr__(self) -> str:
        def brief(value: object) -> str:
            return f"[{len(value)} items]" if isinstance(value, list) else repr(value)

        return f"{type(self).__name__}({', '.join(f'{name}={brief(self[name])}' for name in self)})"

    if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelled field.

        def __getattr__(self, name):
            if name.startswith("_") or name.rstrip("_") not in self._fields:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            return self[name.rstrip("_")]


def _wrap(value: Any, record_class: type[Record]) -> Any:
    if isinstance(value, dict):
        return record_class(value)
    return [_wrap(item, record_class) for item in value] if isinstance(value, list) else value
