"""`dfs rank`."""

from typing import Any

import click

from dfs.cli.inputs import input_options, open_input
from dfs.cli.running import jobs_option, load_selectors, memory_option, run_options, settings_option
from dfs.selectors.registry import DEFAULT_METHOD, METHODS, make_selector


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise click.BadParameter(f"{text!r} is neither a whole number of at least 1 nor 'auto'")
    return int(text)


@click.command()
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD, show_default=True)
@click.option("-k", "size", metavar="N|auto", callback=_size, help="Write only the top N, or as many as help.")
@click.option("--fdr", type=float, metavar="RATE", help="Write only what can be claimed at this false discovery rate.")
@click.option("-o", "--output", metavar="FILE", help="The ranking, as CSV. By default, standard output.")
@click.option(
    "--summary/--no-summary",
    default=True,
    help="Say what each feature does, in further columns (the default). That reads the table again.",
)
@settings_option
@click.option(
    "--include",
    multiple=True,
    metavar="FEATURE",
    help="A name or column to rank first; the others are ranked given it.",
)
@click.option("--exclude", multiple=True, metavar="FEATURE", help="Rank this last, unused.")
@click.option(
    "--keep-together",
    metavar="FILE|descriptor|functional",
    help="Groups of columns to rank as one: a file of names and groups, or a part of openSMILE's names.",
)
@click.option("--order", "times", metavar="COL", help="The rows' times, for -k auto and --fdr.")
@click.option("--no-groups", is_flag=True, help="Treat rows as independent although they share a subject.")
@click.option("--checkpoint", metavar="DIR", help="Save progress here, and resume from it.")
@click.option("--dry-run", is_flag=True, help="Print tasks, passes, bytes read and peak memory, and stop.")
@jobs_option
@memory_option
@run_options
@input_options
def rank(
    paths: tuple[str, ...],
    method: str,
    size: int | str | None,
    output: str | None,
    settings: dict[str, Any],
    times: str | None,
    no_groups: bool,
    summary: bool,
    dry_run: bool,
    scheduler: str | None,
    scratch: str | None,
    seed: int,
    options: dict[str, Any],
    **parameters: Any,
) -> None:
    """Rank the features of a store or of files, best first."""
    load_selectors()
    import numpy as np

    from dfs.store.outputs import check_writable
    from dfs.store.ranking_file import HEADER, reading_columns, write_ranking

    output, storage_options = None if output == "-" else output, options.get("storage_options")
    given = {name: value for name, value in parameters.items() if value not in (None, ())}
    common = {"n_features_to_select": size, "scheduler": scheduler, "storage_options": storage_options, "verbose": True}
    selector = make_selector(method, seed, **common | given | settings)
    if no_groups and "groups" in options:
        raise click.UsageError("--groups and --no-groups contradict each other. Give one.")
    ungrouped: dict[str, Any] = {"groups": False} if no_groups else {}
    table = open_input(paths, options, scratch=scratch, order=times, **ungrouped)
    names = table.feature_names
    for name in {"include", "exclude"} & given.keys():  # a number that is nobody's name is a column
        selector.set_params(**{name: [int(f) if f.isdecimal() and f not in names else f for f in given[name]]})
    if dry_run:
        click.echo(selector.dry_run(table))
        return
    check_writable(output, [*paths, options.get("labels")], storage_options)
    further = {}
    if summary:
        frame = selector.fit_summary(table, **ungrouped).drop(columns=[*HEADER, "selected"])
        further = {title: values.to_numpy() for title, values in frame.items()}
    else:
        selector.fit(table, **ungrouped)
    order = np.argsort(selector.ranking_)
    if selector.n_features_to_select is not None or selector.fdr is not None:
        order = order[: selector.n_features_]
    if selector.fdr is not None:
        click.echo(f"Selected at a false discovery rate of {selector.fdr}: {selector.own_size_:,} features.", err=True)
    elif selector.own_size_ is not None:
        click.echo(f"Chosen size: the first {selector.own_size_:,} features.", err=True)
    write_ranking(output, order, names, selector.scores_, storage_options, further | reading_columns(table, order))
