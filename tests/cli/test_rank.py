import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dfs
from dfs.cli import main
from dfs.selectors.registry import METHODS, make_selector
from tests.problems import planted
from tests.processes import Processes
from tests.s3 import SECRET, s3  # noqa: F401


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def ranking(*arguments):
    result = run("rank", *arguments)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def write_csv(path, X, y):
    frame = pd.DataFrame(X.astype(np.float64)).add_prefix("f")
    frame.assign(label=y).to_csv(path, index=False)
    return frame


@pytest.fixture
def table(tmp_path):
    X, y, _ = planted(60, 25, classes=3)
    y = np.array(["low", "mid", "high"])[y]
    return tmp_path / "t.csv", write_csv(tmp_path / "t.csv", X, y), y


def test_further_columns_say_what_each_feature_does(tmp_path):
    X, y, (first, *_) = planted(200, 25, n_relevant=1)
    frame = pd.DataFrame(X).add_prefix("f").assign(**{"=copy": 2 * X[:, first], "label": np.where(y > 0, "@a", "b")})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    full, short = ranking(path, "--target", "label"), ranking(path, "--target", "label", "--no-summary")
    pd.testing.assert_frame_equal(full.iloc[:, :4], short)
    assert list(full)[4:] == ["status", "adds", "direction", "p_value", "q_value", "q_given_others", "stand_ins"]
    assert full.loc[0, ["direction", "stand_ins"]].tolist() == ["high in @a", "'=copy"]
    assert full.iloc[-1][["status", "stand_ins"]].tolist() == ["copy", f"f{first}"]
    assert ranking(path, "--target", "label", "--fdr", 0.01).feature.tolist() == [f"f{first}"]


def test_no_discovery_is_an_empty_ranking_with_a_note(tmp_path):
    write_csv(path := tmp_path / "t.csv", planted(60, 25)[0], np.arange(60) % 2)
    result = run("rank", path, "--target", "label", "--fdr", 0.01)
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 1)
    assert "false discovery rate of 0.01: 0 features" in result.stderr


@pytest.mark.parametrize("method", METHODS)
def test_every_method_writes_what_python_gives(table, method):
    path, frame, y = table
    fitted = make_selector(method, 3).fit(frame, y)
    order = np.argsort(fitted.ranking_)
    expected = {"rank": range(1, 26), "column": order, "feature": frame.columns[order], "score": fitted.scores_[order]}
    written = ranking(path, "--target", "label", "--method", method, "--seed", 3)
    pd.testing.assert_frame_equal(written.iloc[:, :4], pd.DataFrame(expected), rtol=1e-12)


def test_size_settings_and_forced_features(table):
    path, frame, y = table
    options = [
        "--method",
        "slcca",
        "--set",
        "n_partitions=1",
        "--set",
        "standardize=false",
        "--include",
        "f7",
        "--exclude",
        "3",
        "-o",
        "-",
    ]
    fitted = dfs.SLCCASelector(n_partitions=1, standardize=False, include=[7], exclude=[3]).fit(frame, y)
    assert ranking(path, "--target", "label", "-k", 4, *options).column.tolist() == list(
        np.argsort(fitted.ranking_)[:4]
    )
    chosen = dfs.RandomCCASelector("auto", random_state=0).fit(frame, y).get_feature_names_out()
    assert set(ranking(path, "--target", "label", "-k", "auto").feature) == set(chosen)
    assert len(ranking(path, "--target", "label", "-k", 99)) == 25


def test_dry_run_reads_no_feature(table, tmp_path):
    dfs.ingest(table[0], tmp_path / "s.zarr", target="label")
    (tmp_path / "s.zarr/X/c/0/0").unlink()
    lines = run("rank", tmp_path / "s.zarr", "--dry-run").stdout.splitlines()
    assert lines[0].split()[:5] == ["stage", "tasks", "passes", "bytes", "read"]
    assert lines[-1].split()[2:5] == ["2", "12", "kB"]  # twice 60 x 25 float32 values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "0"], "neither a whole number"),
        (["--set", "depth=3"], "no option 'depth'"),
        (["--set", "random_state=soon"], "random_state"),
        (["--method", "slcca", "--set", "n_partitions=two"], "n_partitions is 'two'"),
        (["--include", "nobody"], "'nobody', which X does not have"),
        (["--scheduler", "nonsense://"], "Cannot reach"),
        (["--scheduler", "http://127.0.0.1:1"], "like tcp://host:8786"),
        (["--set", "checkpoint=3"], "checkpoint is 3"),
        (["--set", "include=[[1],[2,3]]"], "which X does not have"),
        (["--method", "slcca", "--set", "feature_groups=[[1],[1,2]]"], "one label for each"),
        (["-o", "{input}"], "is an input"),
        (["-o", "{input}/below"], "Cannot write"),
    ],
)
def test_a_mistake_gives_one_message_and_loses_nothing(table, options, message):
    before = table[0].read_bytes()
    result = run("rank", table[0], "--target", "label", *(option.format(input=table[0]) for option in options))
    assert result.exit_code != 0
    assert message in result.stderr
    assert (result.stdout, table[0].read_bytes()) == ("", before)


@pytest.mark.parametrize("inside", ["zarr.json", "X/c/0/0", "new/r.csv"])
def test_no_output_goes_inside_a_store(table, tmp_path, inside):
    store = dfs.ingest(table[0], tmp_path / "s.zarr", target="label").path
    before = ranking(store)
    before.to_csv(tmp_path / "r.csv", index=False)
    for command in (["rank", store], ["select", store, "--ranking", tmp_path / "r.csv"]):
        assert "lies inside" in run(*command, "-o", f"{store}/{inside}").stderr
    assert ranking(store).equals(before)


@pytest.mark.parametrize("suffix", ["csv", "arff", "parquet"])
def test_groups_survive_a_selection(table, tmp_path, suffix):
    _, frame, y = table
    speakers = np.arange(60) % 6
    store = dfs.ingest(frame.assign(speaker=speakers, label=y), tmp_path / "s.zarr", target="label", groups="speaker")
    run("rank", store.path, "-k", 3, "-o", tmp_path / "r.csv")
    run("select", store.path, "--ranking", tmp_path / "r.csv", "-o", tmp_path / f"few.{suffix}")
    again = dfs.ingest(tmp_path / f"few.{suffix}", tmp_path / "again.zarr", target="label")
    assert (again.shape, again.groups.tolist()) == ((60, 3), speakers.tolist())


def test_help_loads_no_heavy_library():
    code = "import sys, dfs.cli; print(*{'numpy', 'sklearn', 'dask', 'zarr', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_emodb_goes_from_csv_through_a_cluster_to_the_in_memory_ranking(data_folder, tmp_path):
    data = np.load(data_folder / "sets/emodb_compare.npz")
    write_csv(tmp_path / "emodb.csv", data["X"], data["y"])
    with Processes(tmp_path, {"DASK_DFS__TIMEOUT": "60s"}) as processes:
        address = processes.scheduler().address
        for _ in range(2):
            processes.worker(address)
        assert processes.dfs("ingest", "emodb.csv", "-o", "s.zarr", "--target", "label").wait(120) == 0
        assert processes.dfs("rank", "s.zarr", "--scheduler", address, "-o", "r.csv").wait(120) == 0
    expected = np.argsort(dfs.RandomCCASelector(random_state=0).fit(data["X"], data["y"]).ranking_)
    assert pd.read_csv(tmp_path / "r.csv").column.tolist() == expected.tolist()


def test_an_opensmile_file_needs_no_options(data_folder):
    path = data_folder / "files/smile_is09_labelled.arff"
    assert sorted(ranking(path).column) == list(range(384))
    assert len(ranking(path, "--method", "slcca", "--set", "feature_groups=opensmile")) == 384


def test_store_checkpoint_and_ranking_on_s3_keep_the_secret(s3, client):  # noqa: F811
    import s3fs

    bucket, options = s3
    X, y, _ = planted(40, 2500)
    dfs.ingest(X, f"{bucket}/rank/s.zarr", y=y, storage_options=options)
    arguments = ["rank", f"{bucket}/rank/s.zarr", "--checkpoint", f"{bucket}/rank/saved", "-o", f"{bucket}/rank/r.csv"]
    arguments += ["--scheduler", client.scheduler.address, *(f"--storage-option={k}={v}" for k, v in options.items())]
    first, second = run(*arguments), run(*arguments)
    assert (first.exit_code, second.exit_code) == (0, 0), first.stderr
    assert "Resuming" in second.stderr
    files = s3fs.S3FileSystem(**options, skip_instance_cache=True).cat(
        f"{bucket}/rank", recursive=True, on_error="omit"
    )
    selector = dfs.RandomCCASelector(random_state=0, storage_options=options).fit(X, y)
    assert pd.read_csv(io.BytesIO(files["bucket/rank/r.csv"])).column.tolist() == list(np.argsort(selector.ranking_))
    history = client.run_on_scheduler(lambda dask_scheduler: repr(list(dask_scheduler.transition_log)))
    assert "dfs-screen" in history
    seen = [first.stderr, second.stderr, files, history, client.get_worker_logs(), selector, selector._repr_html_()]
    assert SECRET not in repr(seen)


def test_a_small_file_needs_neither_zarr_nor_dask(table):
    script = "import sys; from dfs.cli import main; main(standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", script, "rank", table[0], "--target", "label"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {"sklearn", "zarr", "dask"}.intersection(loaded) == {"sklearn"}


def test_no_groups_treats_the_rows_of_a_subject_as_independent(table):
    path, frame, _ = table
    frame.assign(name=[f"s{row // 3}" for row in range(60)], label=np.arange(60) // 3 % 2).to_csv(path, index=False)
    options = (path, "--target", "label", "--method", "f-test")
    grouped, alone = (ranking(*options, *more).sort_values("column").p_value for more in ([], ["--no-groups"]))
    expected = dfs.FTestSelector().fit(frame, np.arange(60) // 3 % 2).pvalues_
    np.testing.assert_allclose(alone, expected, rtol=1e-4)
    assert not np.allclose(grouped, expected, rtol=1e-2)
