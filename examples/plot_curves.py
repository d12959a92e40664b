"""Evaluate a store, or a file that names its own target, and save the curves as a picture.

    python examples/plot_curves.py emodb_compare.npz docs/result.png --title "EmoDB, speakers held out"

This made the README's picture, from the ComParE features of the Berlin emotional speech corpus, saved as an .npz
file with the arrays X, y and groups.
"""

import click

import dfs
from dfs.evaluation.plots import plot_curves


@click.command(help=__doc__)
@click.argument("table")
@click.argument("picture")
@click.option("--title", default="")
def main(table: str, picture: str, title: str) -> None:
    result = dfs.evaluate(table, verbose=True)
    click.echo(result)
    ax = plot_curves(result)
    ax.set_title(title, loc="left", pad=20, parse_math=False)
    ax.figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main()
