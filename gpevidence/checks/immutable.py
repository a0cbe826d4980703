"""A base class for objects that never change."""

from typing import Any, Self


class Immutable:
    """Each attribute is set once. A deep copy is the object itself, which keeps ties intact."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or hasattr(type(self), name):
            self.__delattr__(name)
        self.__dict__[name] = value

    def __delattr__(self, name: str) -> None:
        kind = type(self).__name__
        raise AttributeError(f"A {kind} never changes. Build a new one to change {name}.")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _replace(self, **attributes: Any) -> Self:
        """Return a copy with other attributes, which are not checked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **attributes)
        return copy
