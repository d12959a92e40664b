"""`dfs evaluate`."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

import click

import dfs
from dfs.cli.inputs import input_options, open_input
from dfs.cli.running import run_options, settings_option
from dfs.errors import DfsError, some_of, without_credentials
from dfs.scoring.names import LEARNERS, METRICS
from dfs.selectors.registry import DEFAULT_METHOD, METHODS, make_selector

_PRIVATE = ("storage_options", "scheduler", "scratch")  # they may hold secrets, and change no result


def _sizes(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and int(part) for part in parts):
        raise click.BadParameter(f"{text!r} is not a list of whole numbers above 0, such as 10,50,100")
    return list(map(int, parts))


@click.command()
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--method",
    "methods",
    type=click.Choice(list(METHODS)),
    multiple=True,
    help=f"Repeatable; the advice is for the first.  [default: {DEFAULT_METHOD}]",
)
@settings_option
@click.option("--sizes", metavar="N,N,...", callback=_sizes, help="Numbers of features to try. By default up to 1,000.")
@click.option("--learner", type=click.Choice(LEARNERS), default="svm", show_default=True)
@click.option("--metric", type=click.Choice(sum(METRICS.values(), ())), help="By default uar or rmse.")
@click.option("--folds", "cv", type=click.IntRange(2), default=5, show_default=True, help="Of cross-validation.")
@click.option("--test", metavar="INPUT", help="Score on this, in place of cross-validation.")
@click.option("--dev", metavar="INPUT", help="Choose the size and the learner's setting on this.")
@click.option("--split", metavar="COL", help="A column of train, dev and test, in place of --test and --dev.")
@click.option("--refit", is_flag=True, help="Rank and learn again on train plus dev before the test.")
@click.option("--shared-groups", is_flag=True, help="Allow a group in more than one of train, dev and test.")
@click.option("--rank-by", metavar="COL", help="Rank against this column, and predict the target.")
@click.option("--pool", "recordings", metavar="COL", help="Pool predictions over the rows that share this column.")
@click.option("--baselines/--no-baselines", default=True, help="Whether to add the F test and all features.")
@click.option("--max-rows", type=click.IntRange(10), help="Learners sample larger tables. For svm, 25,000 by default.")
@click.option("--report", metavar="FILE", help="Write a self-contained HTML page.")
@click.option("--json", "json_file", metavar="FILE", help="Write every figure as JSON.")
@run_options
@input_options
def evaluate(
    paths: tuple[str, ...],
    methods: tuple[str, ...],
    settings: dict[str, Any],
    test: str | None,
    dev: str | None,
    report: str | None,
    json_file: str | None,
    scratch: str | None,
    seed: int,
    options: dict[str, Any],
    **parameters: Any,
) -> None:
    """Find how many features to keep, and how well they predict unseen rows."""
    from dfs.store.outputs import check_writable

    storage_options = options.get("storage_options")
    held_out = {role: path for role, path in (("dev", dev), ("test", test)) if path is not None}
    if report and json_file and os.path.realpath(report) == os.path.realpath(json_file):
        raise DfsError("--report and --json name the same file. Give each its own.")
    for output in (report, json_file):
        check_writable(output, [*paths, *held_out.values(), options.get("labels", "")], storage_options)
    tables: dict[str, Any] = {}
    for role, files in {"X": paths, **{role: (path,) for role, path in held_out.items()}}.items():
        is_ranked = role == "X" or (role == "dev" and parameters["refit"])
        named = {name: parameters[name] for name in ("recordings", "split", "rank_by")[: 2 + is_ranked]}
        tables[role] = open_input(files, options, scratch=scratch, **named)
    result = dfs.evaluate(
        **tables,
        methods=_selectors(methods or (DEFAULT_METHOD,), settings, seed),
        task=options.get("task", "auto"),
        random_state=seed,
        verbose=True,
        **parameters,
    )
    result.settings["inputs"] = {}  # the command names them, whereas a file's store was temporary
    result.settings["command"] = shlex.join(map(without_credentials, _command(click.get_current_context())))
    if json_file:
        result.write_json(json_file, storage_options)
    if report:
        result.write_report(report, storage_options)
    click.echo(result)


def _selectors(methods: Sequence[str], settings: dict[str, Any], seed: int) -> dict[str, Any]:
    """Give each method those of the settings that it has."""
    known = {method: make_selector(method).get_params() for method in methods}
    if unused := set(settings).difference(*known.values()):
        raise DfsError(f"No method here has the option {some_of(unused)}. Check --set and --method.")
    return {m: make_selector(m, seed, **{k: v for k, v in settings.items() if k in known[m]}) for m in methods}


def _command(ctx: click.Context) -> list[str]:
    """Return the words of a command that repeats this run."""
    words = ["dfs", "evaluate"]
    for param in ctx.command.params:
        value = ctx.params.get(param.name or "")
        is_default = ctx.get_parameter_source(param.name or "") is click.core.ParameterSource.DEFAULT
        if not isinstance(param, click.Option) or param.name in _PRIVATE or (is_default and param.name != "seed"):
            continue
        if param.is_flag:
            words.append((param.opts if value else param.secondary_opts)[0])
        elif isinstance(value, dict):
            words += [f"{param.opts[0]}={name}={each!r}" for name, each in value.items() if name not in _PRIVATE]
        elif isinstance(value, list):
            words.append(f"{param.opts[0]}={','.join(map(str, value))}")
        else:
            words += [f"{param.opts[0]}={each}" for each in (value if isinstance(value, tuple) else [value])]
    return [*words, "--", *ctx.params["paths"]]
