import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets (`sets/`) and input files (`files/`), which the project does not ship."""
    folder = Path(os.environ.get("DFS_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("set DFS_DATA to a folder of real data")
    return folder


@pytest.fixture(scope="session")
def client():
    """A real scheduler with two worker processes on loopback. It is not the default client."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected
