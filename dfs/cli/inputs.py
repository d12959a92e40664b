"""The options and the opening of INPUT, which is a store or files to ingest, shared by all commands."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from dfs.store.contents import Contents

_BOOLEANS = {"true": True, "false": False}


def _storage_options(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE")  # The text may be a secret, so it is not repeated.
        try:
            options[key] = json.loads(value) if value.startswith("{") else _BOOLEANS.get(value.lower(), value)
        except ValueError:
            raise click.BadParameter(f"the value of {key} is not valid JSON") from None
    return options or None


storage_option = click.option(
    "--storage-option",
    "storage_options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_storage_options,
    help="An fsspec option for URLs, such as endpoint_url=... Repeatable.",
)

# Keyed by the argument of dfs.ingest that each one sets.
_OPTIONS = {
    "target": click.option("--target", multiple=True, metavar="COL", help="The column to predict. Repeats; takes *."),
    "labels": click.option("--labels", metavar="FILE", help="A table of targets and groups, joined by sample name."),
    "groups": click.option("--groups", metavar="COL", help="The column that groups rows, such as the speaker."),
    "event": click.option("--event", metavar="COL", help="For survival: 1 if the --target time ends in an event."),
    "covariates": click.option(
        "--covariate", "covariates", multiple=True, metavar="COL", help="A column to adjust for. Repeats; takes *."
    ),
    "keep": click.option(
        "--keep", multiple=True, metavar="COL", help="Rank this although it looks like an identifier."
    ),
    "drop": click.option("--drop", multiple=True, metavar="COL", help="A column to leave out. Repeats; takes *."),
    "transpose": click.option("--transpose", is_flag=True, default=None, help="The file has features in rows."),
    "task": click.option(
        "--task",
        type=click.Choice(["auto", "classification", "regression", "survival"]),
        help="The kind of target. By default it is inferred.",
    ),
    "sample_ids": click.option("--id", "sample_ids", metavar="COL", help="The column that names the rows."),
    "categorical": click.option(
        "--categorical", multiple=True, metavar="COL", help="A column of categories, as written. Repeats; takes *."
    ),
    "header": click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
    "key": click.option("--key", metavar="NAME", help="The array, layer or sheet to read, if the file has several."),
    "encoding": click.option("--encoding", metavar="NAME", help="Of text files, such as cp1252. By default UTF-8."),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."),
    "storage_options": storage_option,
}


def input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add ingest's options to a command, which receives those that were given as one dict, ``options``.

    The keys are arguments of :func:`dfs.ingest`.
    """

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        options = {name: value for name in _OPTIONS if (value := kwargs.pop(name)) not in (None, ())}
        return command(*args, options=options, **kwargs)

    for option in reversed(_OPTIONS.values()):
        gathered = option(gathered)
    return gathered


def open_input(paths: Sequence[str], options: Mapping[str, Any], **more: Any) -> "Contents":
    """Open a store or files, which are described. ``more`` holds further options of `open_table`, and roles."""
    from dataclasses import fields, replace

    from dfs.ingestion.api import summary
    from dfs.ingestion.opening import features_only, open_table
    from dfs.ingestion.request import Request
    from dfs.store.description import has_description
    from dfs.store.locations import Location

    arguments = {"need_target": True, "y": options.get("target"), **options, **more}
    arguments.pop("target", None)
    settings = {each.name: arguments.pop(each.name) for each in fields(Request) if each.name in arguments}
    table = features_only(open_table(list(paths), arguments, **settings))
    if paths[1:] or "://" in paths[0] or not has_description(Location.of(paths[0])):
        # A fit or an evaluation reports the notes itself.
        click.echo(summary(replace(table, notes=[]) if settings["need_target"] else table), err=True)
    return table
