"""What the manual shows, which programs rely on. To take any of it away takes an upgrade step."""

import argparse
import inspect
import json
from pathlib import Path

import retrieval
import ucpof
from ucpof.cli import _parser
from ucpof.config import flatten
from ucpof.tables import ANSWER_COLUMNS

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "surface.json").read_bytes())
# Users get these from methods.
NOT_CONSTRUCTED = ("Classifier", "Traces", "Explanation", "Metrics", "Suggestion")


def parameters(function):
    """A parameter that can be passed by position has its place in its key."""
    found = inspect.signature(function).parameters.values()
    return {
        f"{each.name}{'' if each.kind is each.KEYWORD_ONLY else f'@{at}'}": "required"
        if each.default is each.empty
        else repr(each.default)
        for at, each in enumerate(found)
    }


def python_api():
    for module in (ucpof, retrieval):
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value):
                yield name, {"value": repr(value)}
                continue
            if inspect.isclass(value) and issubclass(value, Exception):
                yield name, {base.__name__: "base" for base in value.__mro__}
                continue
            if name not in (*NOT_CONSTRUCTED, "Config"):
                yield name, parameters(value)
            for member in vars(value) if inspect.isclass(value) else ():
                if isinstance(vars(value)[member], property) and member[0] != "_":
                    yield f"{name}.{member}", {}
                elif inspect.isroutine(getattr(value, member, None)) and member[0] != "_":
                    yield f"{name}.{member}", parameters(getattr(value, member))


def commands():
    [action] = (each for each in _parser()._actions if isinstance(each, argparse._SubParsersAction))
    for name, parser in action.choices.items():
        yield (
            f"ucpof {name}",
            {
                flag: repr(each.default)
                for each in parser._actions
                for flag in each.option_strings or [each.metavar]
            },
        )


def surface():
    settings = dict.fromkeys(sorted(flatten(ucpof.Config().model_dump())), "setting")
    columns = {column: at for at, column in enumerate(ANSWER_COLUMNS)}
    return dict([*python_api(), *commands(), ("settings", settings), ("columns", columns)])


def test_every_released_name_argument_flag_setting_and_column_is_still_there():
    now = surface()
    assert {name: {key: now[name].get(key) for key in old} for name, old in RELEASED.items()} == RELEASED


def test_no_argument_has_become_required():
    for name, now in surface().items():
        required = {key for key, default in now.items() if default == "required"}
        assert name not in RELEASED or required <= RELEASED[name].keys()
