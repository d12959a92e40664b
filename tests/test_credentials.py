"""No secret is in a pickle, a repr or an error, and a fitted model needs no cluster."""

import copy
import pickle
import traceback

import joblib
import numpy as np
import pytest
import s3fs
from distributed import Client, LocalCluster, Security
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import dfs
from tests.problems import planted
from tests.s3 import KEY, SECRET, s3  # noqa: F401

X, y, _ = planted(60, 12, classes=2, n_relevant=2)


def search(selector):
    pipeline = Pipeline([("select", selector), ("learn", LogisticRegression())])
    grid = {"select__n_features_to_select": [1, 2]}
    return GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)


def assert_hides(secret, model):
    assert secret.encode() not in pickle.dumps(model)
    assert secret not in f"{model!r} {model.get_params()} {model._repr_html_()}"


def test_a_parallel_search_has_the_secrets_and_its_pickle_has_not(s3):  # noqa: F811
    bucket, options = s3
    found = search(dfs.RandomCCASelector(checkpoint=f"{bucket}/search", storage_options=options))
    assert len(s3fs.S3FileSystem(**options).ls(f"{bucket}/search", refresh=True)) == 3  # two folds, and the refit
    assert_hides(SECRET, found)
    restored = pickle.loads(pickle.dumps(found))
    assert restored.best_estimator_[0].storage_options == {"endpoint_url": options["endpoint_url"]}
    np.testing.assert_array_equal(restored.predict(X), found.predict(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"checkpoint": "sftp://me:hunter2@host/saved"},
        {"checkpoint": "s3://key:hunter2/more@bucket/saved"},
        {"checkpoint": "abfs://container/saved?sig=hunter2"},
        {"scheduler": "wss://me:hunter2@host:8786"},
        {"storage_options": {"client_kwargs": {"aws_session_token": "hunter2"}, "headers": {"X-Unusual": "hunter2"}}},
        {"storage_options": {"endpoint_url": "https://me:hunter2@host"}},
    ],
)
def test_copies_keep_a_secret_that_nothing_shows(parameters):
    selector = dfs.RandomCCASelector(**parameters)
    for twin in (selector, clone(selector), copy.copy(selector), copy.deepcopy(selector)):
        assert {name: getattr(twin, name) for name in parameters} == parameters
        assert_hides("hunter2", twin)


@pytest.mark.parametrize("secret", ["hunter2", "hunter2/more"])
@pytest.mark.parametrize("place", ["X", "checkpoint"])
def test_a_secret_in_a_url_is_in_no_error(place, secret, s3):  # noqa: F811
    url, options = f"s3://{KEY}:{secret}@bucket/absent.zarr", {"endpoint_url": s3[1]["endpoint_url"]}
    selector = dfs.RandomCCASelector(storage_options=options, checkpoint=url if place == "checkpoint" else None)
    with pytest.raises(dfs.DfsError) as caught:
        selector.fit(url if place == "X" else X, y)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_model_that_refers_to_a_store_on_s3_is_given_its_secrets_again(s3):  # noqa: F811
    bucket, options = s3
    dfs.ingest(X, url := f"{bucket}/landmarks.zarr", y=y, storage_options=options)
    model = dfs.MSKLPDA(copy_landmarks=False, storage_options=options).fit(url)
    assert_hides(SECRET, model)
    restored = pickle.loads(pickle.dumps(model)).set_params(storage_options=options)
    for twin in (restored, copy.deepcopy(model)):
        np.testing.assert_array_equal(twin.transform(X), model.transform(X))


def test_evaluate_hands_its_storage_options_to_a_checkpoint(s3):  # noqa: F811
    bucket, options = s3
    selector = dfs.RandomCCASelector(checkpoint=f"{bucket}/evaluate")
    dfs.evaluate(X, y, methods=selector, sizes=[2], cv=2, storage_options=options)
    assert s3fs.S3FileSystem(**options).find(f"{bucket}/evaluate")


def test_keys_that_exist_in_memory_alone_reach_joblib_and_saved_models_outlive_the_cluster(tmp_path):
    store, security = dfs.ingest(X, tmp_path / "s.zarr", y=y), Security.temporary()
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(security=security, **options) as cluster, Client(cluster, set_as_default=False) as client:
        selector = search(dfs.RandomCCASelector(scheduler=client)).best_estimator_[0]
        models = [selector, *(kind(scheduler=client).fit(store) for kind in (dfs.LFDA, dfs.MSKLPDA))]
        expected = [np.asarray(model.transform(store)) for model in models]
        joblib.dump(models, tmp_path / "saved")
    assert b"PRIVATE KEY" not in (tmp_path / "saved").read_bytes()
    for model, values in zip([*models, *joblib.load(tmp_path / "saved")], 2 * expected, strict=True):
        np.testing.assert_allclose(model.transform(store), values, atol=1e-6)
        np.testing.assert_allclose(model.transform(X), values, atol=1e-5)
