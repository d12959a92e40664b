"""`dfs evaluate`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import dfs
from dfs.cli.inputs import input_options, open_input
from dfs.cli.running import jobs_option, load_selectors, memory_option, run_options, settings_option
from dfs.errors import DfsError, some_of, without_credentials
from dfs.scoring.names import LEARNERS, METRICS
from dfs.selectors.registry import DEFAULT_METHOD, METHODS, make_selector

if TYPE_CHECKING:
    from dfs.evaluation.results import Evaluation
    from dfs.store.contents import Contents
    from dfs.store.locations import StorageOptions

_ROLES = ("recordings", "split", "rank_by", "order", "sample_weight")  # columns that only this command names
_READING = ("transpose", "header", "key", "encoding", "decimal", "storage_options", "scratch")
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
@click.option("--learner", type=click.Choice(LEARNERS), help="By default svm, or cox for survival.")
@click.option(
    "--metric",
    metavar="NAME",
    help=f"One of {', '.join(sum(METRICS.values(), ()))}, or a scikit-learn scorer. By default uar, rmse or c_index.",
)
@click.option("--positive", metavar="CLASS", help="Of two classes, the one to detect. By default the later by name.")
@click.option("--no-groups", is_flag=True, help="Split by rows although they share a subject.")
@click.option("--order", metavar="COL", help="The rows' times. No fold learns from rows later than it predicts.")
@click.option("--weights", "sample_weight", metavar="COL", help="The rows' weights, for rankings, learners and scores.")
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
@click.option("--predict", metavar="INPUT", help="Rows without labels, for the recommended model to predict.")
@click.option("-o", "--output", metavar="FILE", help="Where the predictions go, as CSV.")
@run_options
@jobs_option
@memory_option
@input_options
def evaluate(
    paths: tuple[str, ...],
    methods: tuple[str, ...],
    settings: dict[str, Any],
    test: str | None,
    dev: str | None,
    report: str | None,
    json_file: str | None,
    predict: str | None,
    output: str | None,
    no_groups: bool,
    scratch: str | None,
    seed: int,
    options: dict[str, Any],
    **parameters: Any,
) -> None:
    """Find how many features to keep, and how well they predict unseen rows."""
    load_selectors()
    storage_options = options.get("storage_options")
    held_out = {role: path for role, path in (("dev", dev), ("test", test)) if path is not None}
    if (predict is None) != (output is None):
        raise DfsError("--predict and -o go together. Name the rows to predict, and the file for their predictions.")
    if no_groups and "groups" in options:
        raise DfsError("--groups and --no-groups contradict each other. Give one.")
    inputs = [*paths, *held_out.values(), predict or "", options.get("labels", "")]
    _check_outputs({"--report": report, "--json": json_file, "-o": output}, inputs, storage_options)
    if predict:
        _check_exists(predict, storage_options)
    selectors = _selectors(methods or (DEFAULT_METHOD,), settings, seed)

    columns = {role: name for role in _ROLES if (name := parameters.pop(role)) is not None}
    options = options | {"scratch": scratch} | ({"groups": False} if no_groups else {})
    train = open_input(paths, options, shares_key=bool(held_out or predict), **columns)
    tables = {role: _open_held_out(path, train, options, columns) for role, path in held_out.items()}
    result = dfs.evaluate(
        train,
        dev=tables.get("dev"),
        test=tables.get("test"),
        groups=False if no_groups else None,
        methods=selectors,
        keep=options.get("keep"),
        task=options.get("task", "auto"),
        storage_options=storage_options,
        random_state=seed,
        verbose=True,
        **parameters,
    )
    names = {"train": ", ".join(paths), **held_out}
    result.settings["inputs"] = {role: without_credentials(name) for role, name in names.items()}
    result.settings["command"] = shlex.join(map(without_credentials, _command(click.get_current_context())))
    if json_file:
        result.write_json(json_file, storage_options)
    if report:
        result.write_report(report, storage_options)
    click.echo(result)
    if predict and output:
        _write_predictions(result, train, predict, output, options)


def _check_outputs(outputs: Mapping[str, str | None], inputs: Sequence[str], storage_options: "StorageOptions") -> None:
    from dfs.store.outputs import check_writable

    seen: dict[str, str] = {}
    for option, path in outputs.items():
        if path and (other := seen.setdefault(os.path.realpath(path), option)) != option:
            raise DfsError(f"{other} and {option} name the same file. Give each its own.")
        check_writable(path, inputs, storage_options)


def _check_exists(path: str, storage_options: "StorageOptions") -> None:
    """Refuse a mistyped path now, since it is read only once the whole evaluation has run."""
    from dfs.store.locations import Location

    location = Location.of(path, storage_options)
    if location.is_local and not location.fs.exists(location.path):
        raise DfsError(f"{path} does not exist. Check the path.")


def _open_held_out(path: str, train: "Contents", options: dict[str, Any], columns: dict[str, Any]) -> "Contents":
    """Open a development or test table with the training table's features and roles."""
    from dfs.evaluation.tables import with_optional

    optional = ["rank_by"]  # which only ranking needs
    if "groups" not in options:  # the training table chose its own, or has none
        columns = columns | {"groups": train.groups_name if "groups" in train.roles else False}
        optional += ["groups"] * ("groups" in train.roles)
    return with_optional(
        lambda named: open_input([path], options, like=train.schema, matrix=train.matrix, **named), columns, optional
    )


def _write_predictions(
    result: "Evaluation", train: "Contents", path: str, output: str, options: dict[str, Any]
) -> None:
    from dfs.evaluation.tables import with_optional
    from dfs.ingestion.opening import open_table
    from dfs.store.locations import Location
    from dfs.store.outputs import atomic_output
    from dfs.store.spreadsheet import separator_of, text_cell

    inputs, storage_options = result.model.recipe.inputs, options.get("storage_options")
    reading = {name: options[name] for name in _READING if name in options}
    reading |= {"matrix": train.matrix, "must_know_levels": True}
    like = inputs.schema if inputs.is_named and len(inputs.columns) else train.schema
    roles = {"covariates": train.roles.get("covariates"), "sample_ids": options.get("sample_ids"), "groups": False}

    def opened(named: Mapping[str, Any]) -> "Contents":
        columns = roles | {"recordings": named.get("recordings")}
        return open_table(path, columns, like=like, labels=named.get("labels"), need_target=False, **reading)

    # Covariates and recordings may come from the file of labels, and a file without recordings is not pooled.
    optional = {"labels": options.get("labels"), "recordings": train.roles.get("recordings", [None])[0]}
    optional = {name: value for name, value in optional.items() if value}
    table = with_optional(opened, optional, list(optional))
    for note in table.notes:
        click.echo(f"In {without_credentials(path)}: {note}", err=True)
    frame = result.model.predictions(replace(table, notes=[])).reset_index()

    separator = separator_of(Location.of(output, storage_options))
    with atomic_output(output, storage_options=storage_options) as file:
        for line in (frame.columns, *frame.astype(object).itertuples(index=False)):
            file.write(separator.join(text_cell(cell) if isinstance(cell, str) else str(cell) for cell in line) + "\n")
    click.echo(f"Wrote {len(frame):,} predictions to {without_credentials(output)}.", err=True)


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
