"""What the commands that run a selector share."""

import ast
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import click


def load_selectors() -> None:
    """Import scikit-learn and all else that a selector needs, a fifth faster: none of that is garbage to collect."""
    if "dfs.selectors.base" not in sys.modules:
        gc.disable()
        import_module("dfs.selectors.base")
        gc.freeze()
        gc.enable()


def _settings(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write {pair!r} as NAME=VALUE, such as n_iterations=50")
        value: Any = {"true": True, "false": False, "none": None}.get(text.lower(), text)
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(text)
        settings[name.replace("-", "_")] = value
    return settings


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler, such as tcp://host:8786. By default, all local cores."
)
scratch_option = click.option(
    "--scratch",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Where a file's temporary store goes. Workers on other machines must see this folder.",
)
jobs_option = click.option("--jobs", "n_jobs", type=int, metavar="N", help="The most cores of a local run.")
memory_option = click.option("--memory", metavar="SIZE", help="The most memory of a local run, such as 4GB.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="Fixes every random draw."
)
settings_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_settings,
    help="A parameter of the method's Python class, such as n_partitions=1. Repeatable.",
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the arguments ``scheduler``, ``scratch`` and ``seed`` to a command."""
    return scheduler_option(scratch_option(seed_option(command)))
