"""The deployments, as far as they go without containers. `benchmarks.containers` runs the Compose file."""

import json
import os
import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path
from urllib.request import urlopen

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml

import dfs
from tests.problems import planted
from tests.processes import Processes, wait_until
from tests.slurm import slurm  # noqa: F401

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


def test_a_failure_to_make_certificates_leaves_no_key_and_spares_an_existing_folder(tmp_path):
    script, failing = [tool("sh"), DEPLOY / "make-certificates.sh"], tmp_path / "openssl"
    failing.write_text(f'#!/bin/sh\n[ "$1" != x509 ] && exec {tool("openssl")} "$@"\n')  # at the last step
    failing.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    for folder in (tmp_path / "certs", tmp_path):
        assert subprocess.run([*script, folder], env=environment, capture_output=True).returncode
    assert os.listdir(tmp_path) == ["openssl"]
    subprocess.run([*script, tmp_path / "certs"], check=True, capture_output=True)
    assert sorted(os.listdir(tmp_path / "certs")) == ["ca.pem", "cert.pem", "key.pem"]


def test_the_operator_can_scale_and_retire_without_a_certificate(tmp_path):
    """The manifest's scheduler gets the requests that the operator makes."""
    tool("openssl")
    cluster, _ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    (container,) = cluster["spec"]["scheduler"]["spec"]["containers"]
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    with Processes(tmp_path, tls_environment(tmp_path / "certs") | environment) as processes:
        scheduler = processes.scheduler("--protocol", "tls")
        processes.worker(scheduler.address, "--no-nanny", "--name", "only")

        def ask(path, body=None):
            with urlopen(f"http://127.0.0.1:{scheduler.http_port}/{path}", body, timeout=60) as answer:
                return answer.read()

        assert ask("health") == b"ok"
        wait_until(lambda: json.loads(ask("api/v1/get_workers"))["num_workers"])
        assert json.loads(ask("api/v1/adaptive_target")) == {"workers": 0}
        assert [worker["name"] for worker in json.loads(ask("api/v1/retire_workers", b'{"n": 1}')).values()] == ["only"]


def test_compose_file_is_valid_and_publishes_nothing():
    environment = {**os.environ, "DFS_USER": "1000:1000", "DFS_FOLDER": "/data"}
    command = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile", "*", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)["services"]
    assert set(services) == {"scheduler", "worker", "client"}
    for service in services.values():
        assert "ports" not in service
        assert ONE_THREAD.items() <= service["environment"].items()


def test_dockerfile_copies_files_that_exist_and_the_builder_gets_no_others():
    copies = [
        line.split()[1:-1] for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line.startswith("COPY")
    ]
    assert ["deploy/tls.yaml"] in copies
    assert all((DEPLOY.parent / source).exists() for sources in copies for source in sources)
    patterns = (DEPLOY.parent / ".dockerignore").read_text().splitlines()
    assert "*" in patterns
    assert {line[1:] for line in patterns if line.startswith("!")} == set().union(*copies)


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
    environment = {variable["name"]: variable["value"] for variable in worker["env"]}
    assert environment == ONE_THREAD | {"DASK_SCHEDULER_ADDRESS": "tls://dfs-scheduler:8786"}
    assert worker["args"][worker["args"].index("--local-directory") + 1] == worker["volumeMounts"][-1]["mountPath"]
    assert "ephemeral-storage" in worker["resources"]["requests"]
    worker["volumeMount"] = worker.pop("volumeMounts")
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(cluster["spec"], schema)


def rank_on_slurm(processes, store, *options):
    """Start the script in a new folder whose name needs quoting, and return it with that `folder` set."""
    folder = processes.folder / "my work"
    folder.mkdir()
    options = ["--jobs", 1, "--cores", 2, "--memory", "2GB", "--interface", "lo", *options]
    run = processes.start(DEPLOY / "slurm.py", *options, "--", store.path, "-o", "r.csv", cwd=folder)
    run.folder = folder
    return run


def test_slurm_workers_rank_over_tls_with_one_thread_each(slurm, store, tmp_path):  # noqa: F811
    (tmp_path / "dask.yaml").write_text("jobqueue: {slurm: {job-script-prologue: [trap env EXIT]}}")
    environment = slurm.env | {"DASK_CONFIG": str(tmp_path / "dask.yaml"), "OPENBLAS_NUM_THREADS": "2"}
    environment["TMPDIR"] = str(tmp_path)
    with Processes(tmp_path, environment) as processes:
        run = rank_on_slurm(processes, store, "--logs", tmp_path / "my logs", "--disk", "100M")
        assert run.wait(120) == 0, run.log.read_text()
    assert_ranked(run.folder / "r.csv", store)
    assert (os.listdir(run.folder), slurm("squeue", "-h")) == (["r.csv"], "")
    (log,) = (path.read_text() for path in (tmp_path / "my logs").iterdir())
    assert re.search(r"Start worker at: +tls://127.0.0.1", log)
    assert f"Local Directory: {tmp_path}/" in log
    assert set(re.findall(r"Threads: +(\d+)", log)) == {"1"}
    assert {f"{name}=1" for name in ONE_THREAD} <= set(log.splitlines())


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        (["--queue", "absent"], {}, "invalid partition specified: absent"),
        (["--disk", "9T"], {}, "Slurm refuses the job"),
        ([], {"DASK_JOBQUEUE__SLURM__WORKER_COMMAND": "absent"}, "No module named absent"),
    ],
    ids=["refused", "no disk", "dies"],
)
def test_slurm_job_that_cannot_work_is_an_error(slurm, store, tmp_path, options, environment, message):  # noqa: F811
    with Processes(tmp_path, slurm.env | environment) as processes:
        run = rank_on_slurm(processes, store, *options)
        assert run.wait(120) == 1
    assert message in run.log.read_text()
    assert "Traceback" not in run.log.read_text()
    assert os.listdir(run.folder) == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGTERM, 143)], ids=["Ctrl-C", "kill"])
def test_slurm_wait_is_explained_and_stopping_leaves_nothing(slurm, store, tmp_path, number, status):  # noqa: F811
    with Processes(tmp_path, slurm.env) as processes:
        run = rank_on_slurm(processes, store, "--queue", "closed")
        wait_until(lambda: "PENDING (PartitionDown)" in run.log.read_text())
        (key,) = run.folder.glob("*/key.pem")
        assert (key.stat().st_mode | key.parent.stat().st_mode) & 0o077 == 0
        run.send_signal(number)
        assert run.wait(60) == status
    assert (os.listdir(run.folder), slurm("squeue", "-h")) == ([], "")
