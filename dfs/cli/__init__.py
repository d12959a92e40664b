"""The command line. Commands import the library only when they run, so that help is instant."""

import logging
import signal
import sys
import threading
import warnings

import click

from dfs import __version__
from dfs.cli.evaluate import evaluate
from dfs.cli.rank import rank
from dfs.cli.tables import info, ingest, select
from dfs.errors import DfsError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}. Use a larger machine, or a cluster.") from error
        except (DfsError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="dfs")
def main() -> None:
    """Find the features that matter in tables too wide or too large for the usual tools."""
    # As an exception, a batch system's time limit still removes temporary files and cancels tasks.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logger = logging.getLogger("dfs")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)


for _command in (ingest, info, rank, select, evaluate):
    main.add_command(_command)
