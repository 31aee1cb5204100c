"""Parameters that hold parts, by name or as instances."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._runtime.errors import InputError, suggest


class HasSlots(BaseEstimator):
    """A model or a part. Its parameters named after a kind (`loss`, `penalty`, ...) are slots."""

    _automatic: ClassVar[Mapping[str, str]] = {}  # by slot, where "auto" is not the default's part

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters; `slot__name` reaches into a slot, even one that holds only a name."""
        own = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {}
        for key, value in parameters.items():
            name, _, rest = key.partition("__")
            if name not in own:
                owner = registry.describe(self) if registry.kind_of(self) else type(self).__name__
                raise InputError(f"The {owner} has no parameter {name!r}. {suggest(name, own)}")
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                own[name] = value
        for name, inner in nested.items():
            if name in SLOTS and isinstance(own[name], str):
                own[name] = self._create(name, own[name])
            if not hasattr(own[name], "set_params"):
                raise InputError(f"{name} is {own[name]!r}, which has no parameters to set.")
            own[name].set_params(**inner)
        for name, value in own.items():
            setattr(self, name, value)
        return self

    def _part(self, kind: str) -> Any:
        value = getattr(self, kind)
        part = self._create(kind, value) if isinstance(value, str) else value
        if not isinstance(part, HasSlots) or registry.kind_of(part) != kind:
            names = ", ".join(registry.available(kind))
            raise InputError(f"{kind} must be an instance of a {kind} or one of {names}: {value!r}")
        try:
            part.validate()
        except InputError as error:
            raise type(error)(f"In the {registry.describe(part)}, {error}") from None
        return part

    def _create(self, kind: str, name: str) -> Any:
        return registry.create(kind, self._automatic.get(kind, name) if name == "auto" else name)

    def __getstate__(self) -> dict[str, Any]:
        # Another process lacks what `register` added here, so those entries travel along.
        state = dict(super().__getstate__())
        keys = [(kind, name) for kind, name in state.items() if isinstance(name, str)]
        if entries := [registry.registered[key] for key in keys if key in registry.registered]:
            state["_entries"] = entries
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for entry in state.pop("_entries", ()):
            registry.adopt(entry)
        super().__setstate__(state)
