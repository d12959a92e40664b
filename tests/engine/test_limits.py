"""What a local run takes of its machine."""

import math
import os
import platform
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest

import dfs
from dfs.engine.limits import cgroup_limits, local_limits
from dfs.engine.session import open_executor
from tests.problems import planted


def limits(**options):
    with open_executor(**options) as executor:
        return executor.n_threads, executor.memory


@pytest.mark.parametrize(
    ("memory", "n_bytes"),
    [("0.5GB", 5 * 10**8), ("64 MiB", 2**26), ("300m", 3 * 10**8), ("2e8", 2 * 10**8), (np.int64(10**7), 10**7)],
)
def test_memory_is_bytes_or_text(memory, n_bytes):
    assert limits(n_jobs=3, memory=memory) == (3, n_bytes)


@pytest.mark.parametrize(
    ("name", "value"),
    [("memory", value) for value in (4, "4", "GB", "1.2.3GB", "4 apples", -1, True, math.nan, math.inf, [10**9])]
    + [("n_jobs", value) for value in (0, 1.5, "2", True)],
)
def test_a_wrong_limit_is_refused(name, value):
    with pytest.raises(dfs.DfsError, match=f"^{name} is"):
        limits(**{name: value})


def test_n_jobs_counts_as_in_joblib():
    n_cores = limits()[0]
    assert [limits(n_jobs=n)[0] for n in (-1, -2, -1000)] == [n_cores, max(1, n_cores - 1), 1]
    with joblib.parallel_config(n_jobs=5):
        assert (limits()[0], limits(n_jobs=1)[0]) == (5, 1)


def test_one_job_runs_on_the_calling_thread():
    with open_executor(n_jobs=1) as executor:
        assert set(executor.map("test", threading.get_ident, [()] * 20)) == {threading.get_ident()}


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_the_workers_of_a_joblib_pool_share_the_machine(backend):
    whole = local_limits()
    for share in joblib.Parallel(3, backend)(joblib.delayed(local_limits)() for _ in range(3)):
        assert share == (max(1, whole.n_threads // 3), pytest.approx(whole.memory / 3))


@pytest.mark.parametrize(
    ("granted", "mebibytes"),
    [({"MEM_PER_NODE": 1000}, 1000), ({"MEM_PER_NODE": 0, "MEM_PER_CPU": 400, "CPUS_ON_NODE": 8}, 400)],
)
def test_a_slurm_job_keeps_to_what_it_was_granted(granted, mebibytes, monkeypatch):
    for name, value in {"CPUS_PER_TASK": 1, **granted}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert limits() == (1, int(0.7 * mebibytes * 2**20))
    assert limits(memory="1TB")[1] == mebibytes * 2**20


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, (math.inf, math.inf)),
        ("0::/job/step", {"job/memory.max": "900", "job/step/memory.max": "max", "job/cpu.max": "150 100"}, (1.5, 900)),
        ("4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": "700"}, (math.inf, 700)),
        (
            "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
            {
                "memory/memory.limit_in_bytes": "500",
                "cpu,cpuacct/cpu.cfs_quota_us": "200",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
            },
            (2, 500),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, (math.inf, math.inf)),
    ],
    ids=["none", "v2 above", "v1 Slurm", "v1 container", "v1 none"],
)
def test_control_groups_are_read_up_to_their_root(groups, files, expected, tmp_path):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_limits(tmp_path) == expected


@pytest.mark.parametrize("projection", [dfs.LFDA, dfs.MSKLPDA])
def test_projections_keep_to_their_memory(projection):
    X, y, _ = planted(400, 300)
    with pytest.raises(dfs.DfsError, match="where this run has 1 MB"):
        projection(memory="1MB").fit(X, y > np.median(y))


COUNT_MAPPINGS = """
import ctypes, os
from dfs.engine.session import open_executor

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.sbrk.restype = ctypes.c_void_p, ctypes.c_void_p

def is_mapped_afresh():
    return libc.malloc(12 * 2**20) > libc.sbrk(0)

os.environ["MALLOC_TRIM_THRESHOLD_"] = "65536"  # as a LocalCluster leaves it in its parent
before = is_mapped_afresh()
with open_executor():
    during = is_mapped_afresh()
print(before, during, is_mapped_afresh())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("under_nanny", [False, True])
def test_malloc_is_left_as_it_was(under_nanny):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    environment |= {"MALLOC_TRIM_THRESHOLD_": "65536"} if under_nanny else {}
    answer = subprocess.run([sys.executable, "-c", COUNT_MAPPINGS], env=environment, capture_output=True, text=True)
    assert answer.stdout.split() == ["True", str(not under_nanny), "True"], answer.stderr
