"""Parameters that hold parts, by name or as instances."""

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, clone

from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._runtime.errors import InputError, suggest


class Auto(str):
    """The word "auto", with settings for whichever part it stands for when the model is fitted."""

    def __new__(cls, **settings: Any) -> Self:
        self = super().__new__(cls, "auto")
        vars(self).update(settings)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, as a part does."""
        return dict(vars(self))

    def __getnewargs__(self) -> Any:
        return ()

    def __sklearn_clone__(self) -> "Auto":
        return Auto(**clone(vars(self), safe=False))

    def __repr__(self) -> str:
        return f"auto({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def updated(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge arguments of `set_params`. A part that is replaced takes its settings with it."""
    replaced = tuple(f"{name}__" for name in changes)
    return {k: v for k, v in settings.items() if not k.startswith(replaced)} | changes


class HasSlots(BaseEstimator):
    """A model or a part. Its parameters named after a kind (`loss`, `penalty`, ...) are slots."""

    _deferred: ClassVar[tuple[str, ...]] = ()  # the slots whose "auto" depends on the others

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
            if name in self._deferred and own[name] == "auto":
                own[name] = Auto(**updated(getattr(own[name], "__dict__", {}), inner))
                continue
            if name in SLOTS and isinstance(own[name], str):
                own[name] = registry.create(name, own[name])
            if not hasattr(own[name], "set_params"):
                raise InputError(f"{name} is {own[name]!r}, which has no parameters to set.")
            own[name].set_params(**inner)
        for name, value in own.items():
            setattr(self, name, value)
        return self

    def _part(self, kind: str, auto: str = "auto") -> Any:
        part = value = getattr(self, kind)
        if isinstance(value, str):
            settings = vars(clone(value)) if isinstance(value, Auto) else {}
            part = registry.create(kind, auto if value == "auto" else value, **settings)
        if not isinstance(part, HasSlots) or registry.kind_of(part) != kind:
            names = ", ".join(registry.available(kind))
            raise InputError(f"{kind} must be an instance of a {kind} or one of {names}: {value!r}")
        try:
            part.validate()
        except InputError as error:
            raise type(error)(f"In the {registry.describe(part)}, {error}") from None
        return part

    def __getstate__(self) -> dict[str, Any]:
        # Another process lacks what `register` added here, so those entries travel along.
        state = dict(super().__getstate__())
        settings = [state, *(vars(value) for value in state.values() if isinstance(value, Auto))]
        keys = [key for own in settings for key in own.items() if isinstance(key[1], str)]
        if entries := [registry.registered[key] for key in keys if key in registry.registered]:
            state["_entries"] = entries
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for entry in state.pop("_entries", ()):
            registry.adopt(entry)
        super().__setstate__(state)
