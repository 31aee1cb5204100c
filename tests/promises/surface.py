"""Lists what programs and plugins may rely on. Run it to record what a release adds."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import typer

import metricprop as mp
from metricprop._cli import app
from metricprop._plugins import registry
from metricprop._plugins.host import PART_KINDS

RECORD = Path(__file__).with_name("surface.txt")
MODULES = ("fields", "graphs", "hookspecs", "interfaces", "model_selection", "plot", "problems")


def surface():
    return {*modules(), *parts(), *recipes(), *commands("metricprop", typer.main.get_command(app))}


def modules():
    for module in (mp, *(import_module(f"metricprop.{name}") for name in (*MODULES, "testing"))):
        for name in module.__all__:
            yield from member(f"{module.__name__}.{name}", getattr(module, name))


def ours(thing):
    return getattr(thing, "__module__", "").startswith("metricprop")


def member(path, thing):
    yield path
    if inspect.isclass(thing) and ours(thing):
        if ours(thing.__init__) and thing is not mp.interfaces.Status:
            yield from arguments(path, thing)
        names = {name for base in thing.__mro__ if ours(base) for name in vars(base)}
        if dataclasses.is_dataclass(thing):
            names |= {field.name for field in dataclasses.fields(thing)}
        for name in names:
            if not name.startswith(("_", "set_")) or name == "set_params":
                yield from member(f"{path}.{name}", getattr(thing, name, None))
        yield from (f"{path} requires {name}" for name in getattr(thing, "__abstractmethods__", ()))
    elif inspect.isroutine(thing) and ours(thing):
        yield from arguments(path, thing)


def arguments(path, function):
    for place, (name, argument) in enumerate(inspect.signature(function).parameters.items()):
        if name.startswith("_") or name == "self":
            continue
        where = "by keyword" if argument.kind == argument.KEYWORD_ONLY else f"at {place}"
        yield f"{path} takes {name} {where}"
        if isinstance(argument.default, str | int | float | None):
            yield f"{path} defaults {name} to {argument.default!r}"
        elif argument.default is argument.empty and not argument.kind.name.startswith("VAR"):
            yield f"{path} requires {name}"


def built_in(kind):
    return [entry.name for entry, plugin in registry.claims(kind) if plugin.name == "builtin"]


def parts():
    for kind in (*PART_KINDS, "backend"):
        for name in built_in(kind):
            yield f"{kind}:{name}"
            yield from (f"{kind}:{name} takes {key}" for key in mp.create(kind, name).get_params())


def recipes():
    """Every recipe but the default stays as it is, whatever its parts' defaults become."""
    for name in built_in("recipe"):
        yield f"recipe:{name}"
        if name != "default":
            model = mp.recipe(name)
            yield f"recipe:{name} sets preprocess to {model.preprocess!r}"
            for kind in ("basis", "graph", "loss", "predictor"):
                part = model._part(kind)
                yield f"recipe:{name} sets {kind} to {registry.name_of(part)!r}"
                for key, value in part.get_params().items():
                    yield f"recipe:{name} sets {kind}__{key} to {value!r}"


def commands(path, command):
    path = path.replace(" ", ":")
    yield path
    positional = [option for option in command.params if option.param_type_name == "argument"]
    for option in command.params:
        flags = [f"argument {positional.index(option)}"] if option in positional else option.opts
        yield from (f"{path} takes {flag}" for flag in (*flags, *option.secondary_opts))
        if option.required:
            yield f"{path} requires {flags[0]}"
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", child)


def recorded():
    return set(RECORD.read_text().splitlines())


def breaks(old, new):
    """Return what has gone, and what an old name newly demands. A demand may be dropped."""
    gone = {line for line in old - new if " requires " not in line}
    return gone | {line for line in new - old if " requires " in line and line.split()[0] in old}


if __name__ == "__main__":
    before = recorded() if RECORD.exists() else set()
    if broken := breaks(before, surface()):
        raise SystemExit("\n".join(["These would break users:", *sorted(broken)]))
    RECORD.write_text("\n".join(sorted(surface())) + "\n")
