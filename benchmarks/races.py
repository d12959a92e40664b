"""Race writers and readers for one store on a real S3 server, and count the outcomes. Mixed data ends the run.

    python -m benchmarks.races [--tries 20]

SeaweedFS's `weed` must be on PATH. The two ingests are processes of their own.
"""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import header, row
from tests.races import ingests_at_once, replacement_during_ranking
from tests.s3 import serving


def main(n_tries):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder)) as (url, options),
        ProcessPoolExecutor(2, get_context("spawn")) as writers,
    ):
        races = {
            "Two first ingests": lambda n: ingests_at_once(writers, f"{url}/first{n}", options, is_first=True),
            "Two replacements": lambda n: ingests_at_once(writers, f"{url}/later{n}", options, is_first=False),
            "A replacement during a ranking": lambda n: replacement_during_ranking(
                f"{url}/ranked{n}", options, delay=2 * n / n_tries
            ),
        }
        header("Race", "Outcomes")
        for name, race in races.items():
            outcomes = Counter(map(race, range(n_tries)))
            row(name, "; ".join(f"{outcome}: {count}" for outcome, count in outcomes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tries", type=int, default=20)
    main(parser.parse_args().tries)
