"""The deployments, as far as one machine without Docker, Kubernetes or Slurm can take them."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml

import dfs
from tests.problems import planted
from tests.processes import Processes

DEPLOY = Path(__file__).parents[1] / "deploy"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture
def store(tmp_path):
    X, y, _ = planted(50, 40)
    return dfs.ingest(X, tmp_path / "s.zarr", y=y)


def assert_ranked(output, store):
    expected = np.argsort(dfs.RandomCCASelector(random_state=0).fit(store).ranking_)
    assert pd.read_csv(output).column.tolist() == expected.tolist()


def tls_environment(folder):
    subprocess.run([tool("sh"), DEPLOY / "make-certificates.sh", folder], check=True, capture_output=True)
    (folder / "tls.yaml").write_text((DEPLOY / "tls.yaml").read_text().replace("/certs", str(folder)))
    return {"DASK_CONFIG": str(folder / "tls.yaml")}


def test_the_images_tls_settings_admit_only_the_clusters_certificates(store, tmp_path):
    tool("openssl")
    with Processes(tmp_path, tls_environment(tmp_path / "certs")) as processes:
        address = processes.scheduler("--protocol", "tls").address
        assert address.startswith("tls://")
        processes.worker(address)
        other = tls_environment(tmp_path / "other") | {"DASK_DFS__TIMEOUT": "1s"}
        # The stranger trusts the cluster, but the cluster does not trust the stranger.
        other["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(tmp_path / "certs/ca.pem")
        stranger = processes.dfs("rank", store.path, "--scheduler", address, env=other)
        member = processes.dfs(
            "rank", store.path, "--scheduler", address, "-o", "r.csv", env={"DASK_DFS__TIMEOUT": "60s"}
        )
        assert (member.wait(120), stranger.wait(120)) == (0, 1), member.log.read_text()
    assert "Cannot reach a Dask scheduler" in stranger.log.read_text()
    assert_ranked(tmp_path / "r.csv", store)


def test_compose_file_is_valid_and_publishes_nothing():
    environment = {**os.environ, "DFS_USER": "1000:1000", "DFS_FOLDER": "/data"}
    command = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile", "*", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)["services"]
    assert set(services) == {"scheduler", "worker", "client"}
    for service in services.values():
        assert "ports" not in service
        assert ONE_THREAD.items() <= service["environment"].items()


def test_dockerfile_copies_files_that_exist():
    copies = [
        line.split()[1:-1] for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line.startswith("COPY")
    ]
    assert ["deploy/tls.yaml"] in copies
    assert all((DEPLOY.parent / source).exists() for sources in copies for source in sources)


def without_unknown_keys(schema):
    """A cluster drops a misspelt key silently; this makes it an error."""
    if not isinstance(schema, dict):
        return schema
    strict = {key: without_unknown_keys(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        strict["additionalProperties"] = False
    if schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        strict["type"] = ["integer", "string"]
    return strict


def test_manifest_fits_the_operators_schema():
    wheels = sorted(Path(os.environ.get("DFS_WHEELS", "/nonexistent")).glob("dask_kubernetes-*.whl"))
    if not wheels:
        pytest.skip("set DFS_WHEELS to a folder with dask-kubernetes's wheel")
    crd = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"
    version = yaml.load(zipfile.ZipFile(wheels[-1]).read(crd), yaml.CSafeLoader)["spec"]["versions"][0]
    schema = without_unknown_keys(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    cluster, _ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    jsonschema.validate(cluster["spec"], schema)
    assert cluster["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    worker = cluster["spec"]["worker"]["spec"]["containers"][0]
    assert {variable["name"]: variable["value"] for variable in worker["env"]} == ONE_THREAD
    worker["volumeMount"] = worker.pop("volumeMounts")
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(cluster["spec"], schema)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_slurm_job_scripts_start_workers_that_rank_over_tls(store, tmp_path):
    # In Slurm's place, `sbatch` runs the job script here.
    (tmp_path / "sbatch").write_text(
        '#!/bin/sh\ncp "$1" job.sh\nbash job.sh >job.log 2>&1 &\necho Submitted batch job 1\n'
    )
    (tmp_path / "scancel").write_text("#!/bin/sh\n")
    for name in ("sbatch", "scancel"):
        (tmp_path / name).chmod(0o755)
    with Processes(tmp_path, {"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as processes:
        options = ["--jobs", 1, "--cores", 1, "--memory", "1GB", "--interface", "lo", "--queue", "short"]
        run = processes.start(DEPLOY / "slurm.py", *options, "--", store.path, "-o", "r.csv")
        assert run.wait(120) == 0, run.log.read_text()
    assert_ranked(tmp_path / "r.csv", store)
    script = (tmp_path / "job.sh").read_text()
    for part in ("#SBATCH -p short", "tls://127.0.0.1", "--nthreads 1", "OPENBLAS_NUM_THREADS=1"):
        assert part in script
