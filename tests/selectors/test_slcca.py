from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.preprocessing import scale
from statsmodels.multivariate.cancorr import CanCorr

import dfs
from dfs.engine.session import open_executor
from dfs.ingestion.opening import open_dataset
from dfs.selectors.slcca import plan as planning
from tests import naive_slcca as naive
from tests.naive_lfda import naive_lfda

PUBLISHED = {"ridge": 0, "standardize": False}


def problem(n, p, kind, deficient=False):
    rng = np.random.default_rng(n + p)
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * rng.uniform(0.5, 3, p) + rng.uniform(-2, 2, p)
    if deficient:
        X[:, p // 3 :] = X[:, : p // 3] @ rng.standard_normal((p // 3, p - p // 3))
    signal = X[:, :3] + rng.standard_normal((n, 3))
    y = {"regression": signal.sum(axis=1), "targets": signal, "classes": scale(signal).argmax(axis=1)}[kind]
    return X, y, np.eye(3)[y] if kind == "classes" else y.reshape(n, -1)


def fit(X, y, memory=None, **parameters):
    """Return a fitted selector, its plan, and the blocks that the plan drew."""
    with open_executor() as executor:
        executor.task_memory = memory or executor.task_memory
        selector = dfs.SLCCASelector(**{"n_iterations": 6, **parameters}, random_state=5)
        selector.fit_on(executor, open_dataset(X, y))
        columns = np.flatnonzero(selector.status_ == "ranked")
        plan = selector._plan(executor, open_dataset(X, y), columns, 5)
    return selector, plan, [columns[s.columns[block]] for s in plan.sections() for block in s.blocks()]


def assert_close(scores, expected):
    np.testing.assert_allclose(scores, expected, rtol=1e-6, atol=1e-9 * expected.max())


def toy():
    a, b, c = np.random.default_rng(0).standard_normal((3, 1000))
    return np.column_stack([a, b, c, a / 2]), 2 * a + b


@pytest.mark.parametrize("selector", [dfs.SLCCASelector, dfs.RandomCCASelector])
@pytest.mark.parametrize("seed", range(3))
def test_toy_example_ranks_a_b_c_d(selector, seed):
    assert selector(random_state=seed).fit(*toy()).ranking_.tolist() == [1, 2, 3, 4]


def test_toy_example_gives_the_published_weights():
    X, t = toy()
    scores = dfs.SLCCASelector(n_partitions=1, **PUBLISHED).fit(X, t).scores_
    np.testing.assert_allclose(scores, np.array([2, 1, 0, 0]) / t.std(ddof=1), atol=1e-12)
    np.testing.assert_allclose(scores, [0.8988, 0.4494, 0, 0], atol=0.03)  # the thesis drew other numbers
    assert scores[3] == 0


@pytest.mark.parametrize("kind", ["regression", "classes", "targets"])
@pytest.mark.parametrize("deficient", [False, True])
@pytest.mark.parametrize("n_partitions", [1, 2, 3])
@pytest.mark.parametrize(("shape", "fast", "exact"), [((120, 31), "gram", "triangle"), ((25, 130), "dual", "direct")])
def test_every_path_agrees_with_figure_3_3(shape, fast, exact, n_partitions, deficient, kind):
    X, y, T = problem(*shape, kind, deficient)
    selector, plan, blocks = fit(X, y, n_partitions=n_partitions)
    assert plan.formulation == fast
    assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, partial(naive.ridge_cca, ridge="auto")))
    selector, plan, blocks = fit(X, y, n_partitions=n_partitions, **PUBLISHED)
    assert plan.formulation == exact
    assert_close(selector.scores_, naive.slcca(X, T, blocks))


@pytest.mark.parametrize("parameters", [{}, PUBLISHED])
def test_sums_over_several_slabs_and_tiles_agree(parameters, monkeypatch):
    monkeypatch.setattr(planning, "PANEL", 16)
    monkeypatch.setattr("dfs.selectors.slcca.run.PANEL", 16)
    X, y, T = problem(13_000, 40, "classes")
    selector, _, blocks = fit(X, y, **parameters)
    project = naive.canoncorr if parameters else partial(naive.ridge_cca, ridge="auto")
    assert_close(selector.scores_, naive.slcca(X if parameters else scale(X), T, blocks, project))


def dual_ridge(Z, T):
    """Ridge regression on one target, which is its CCA; the eigenproblem would be too slow at this width."""
    q = scale(T) / np.sqrt(len(T))
    weights = Z.T @ np.linalg.solve(Z @ Z.T + Z.var(axis=0, ddof=1).sum() * np.eye(len(Z)), q)
    return weights * np.sqrt(len(Z) - 1) / 0.5, np.array([0.5])


@pytest.mark.parametrize(("n_partitions", "formulation", "n_sections"), [(2, "dual", 1), (7, "dual", 3)])
def test_wide_tables_agree_across_slabs_and_sections(n_partitions, formulation, n_sections):
    X, y, T = problem(20, 9000, "regression")
    selector, plan, blocks = fit(X, y, n_partitions=n_partitions, n_iterations=13)
    assert (plan.formulation, plan.n_sections) == (formulation, n_sections)
    assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, dual_ridge))


@pytest.mark.parametrize("parameters", [{"n_partitions": 18}, {"n_partitions": 18, **PUBLISHED}])
def test_whole_sections_as_tasks_give_what_their_separate_steps_do(parameters, client, tmp_path):
    X, y, _ = problem(20, 33_000, "classes")
    store, selector = dfs.ingest(X, tmp_path / "s.zarr", y=y), dfs.SLCCASelector(random_state=0, **parameters)
    selector.set_params(n_iterations=2, exclude=[7], scheduler=client)
    assert "solve sections" in selector.dry_run(store)
    assert "solve sections" not in selector.dry_run(X, y)  # the workers would hold X
    whole, separate = clone(selector).fit(store), selector.fit(X, y)
    np.testing.assert_array_equal(whole.ranking_, separate.ranking_)
    np.testing.assert_allclose(whole.scores_, separate.scores_, rtol=1e-12)
    np.testing.assert_allclose(whole.correlations_, separate.correlations_, rtol=1e-12)


@pytest.mark.parametrize("holds_section", [False, True])
def test_direct_path_agrees_with_the_products(holds_section, monkeypatch):
    X, y, _ = problem(40, 90, "classes")
    weights = np.random.default_rng(0).uniform(1, 2, 40)
    selector = dfs.SLCCASelector(include=[4], random_state=0)
    expected = selector.fit(X, y, sample_weight=weights).scores_

    def direct(request, *_):
        return planning.Plan(request, "direct", 2, holds_section=holds_section)

    monkeypatch.setattr("dfs.selectors.slcca.estimator.make_plan", direct)
    assert_close(selector.fit(X, y, sample_weight=weights).scores_, expected)


@pytest.mark.parametrize("parameters", [{"ridge": 0}, PUBLISHED])
def test_correlations_agree_with_statsmodels(parameters):
    X, y, _ = problem(200, 12, "targets")
    selector = dfs.SLCCASelector(n_partitions=1, **parameters).fit(X, y)
    np.testing.assert_allclose(selector.correlations_[0], CanCorr(y, X).cancorr, rtol=1e-9)


@pytest.mark.parametrize("shape", [(120, 31), (25, 130)])
class TestVariants:
    def test_fda(self, shape):
        X, y, T = problem(*shape, "classes")
        selector, _, blocks = fit(X, y, projection="fda", ridge=3.0)
        assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, partial(naive.fda, ridge=3.0)))

    @pytest.mark.parametrize("affinity", ["local_scaling", "knn"])
    def test_lfda(self, shape, affinity):
        X, y, T = problem(*shape, "classes")
        options = {"affinity": affinity, "n_neighbors": 3, "ridge": 3.0}
        selector, _, blocks = fit(X, y, projection="lfda", n_iterations=1, **options)

        def project(Z, _):
            W, eigenvalues = naive_lfda(Z, y, 2, **options)
            return W * np.sqrt(len(Z) - 1), np.sqrt(eigenvalues)

        assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, project))

    @pytest.mark.parametrize("components", [5, 0.8])
    @pytest.mark.parametrize("ridge", [0, 2.0])
    def test_pca(self, shape, components, ridge):
        X, y, T = problem(*shape, "classes")
        selector, _, blocks = fit(X, y, pca_components=components, ridge=ridge)
        project = partial(naive.pca_cca, components=components, ridge=ridge)
        assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, project))

    def test_subsets_report_features_never_drawn(self, shape, caplog):
        X, y, T = problem(*shape, "classes")
        selector, _, blocks = fit(X, y, subset_size=shape[1] // 4, n_iterations=3)
        assert [len(block) for block in blocks] == [shape[1] // 4] * 3
        assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, partial(naive.ridge_cca, ridge="auto")))
        np.testing.assert_array_equal(selector.n_draws_, np.bincount(np.concatenate(blocks), minlength=shape[1]))
        assert f"{(selector.n_draws_ == 0).sum()} features were never drawn" in caplog.text

    def test_groups(self, shape):
        X, y, T = problem(*shape, "classes")
        groups = np.random.default_rng(0).choice(["pitch", "energy", "mfcc"], shape[1], p=[0.6, 0.3, 0.1])
        blocks = [np.flatnonzero(groups == group) for group in set(groups)]
        expected = naive.slcca(scale(X), T, blocks, partial(naive.ridge_cca, ridge="auto"))
        assert_close(fit(X, y, feature_groups=groups)[0].scores_, expected)

    @pytest.mark.parametrize("parameters", [{"ridge": 2.0}, PUBLISHED])
    def test_included_columns_are_partialled_out(self, shape, parameters):
        X, y, T = problem(*shape, "regression")
        selector, _, blocks = fit(X, y, include=[0, 7], **parameters)
        given = np.column_stack([np.ones(len(X)), X[:, [0, 7]]])
        Z, T = (A - given @ np.linalg.lstsq(given, A)[0] for A in (X if parameters is PUBLISHED else scale(X), T))
        project = naive.canoncorr if parameters is PUBLISHED else partial(naive.ridge_cca, ridge=2.0)
        others = selector.status_ == "ranked"
        assert_close(selector.scores_[others], naive.slcca(Z, T, blocks, project)[others])

    @pytest.mark.parametrize("parameters", [{}, PUBLISHED, {"projection": "fda"}])
    def test_weights_count_as_repeated_rows(self, shape, parameters):
        X, y, _ = problem(*shape, "classes")
        counts = np.random.default_rng(1).integers(0, 4, len(X))
        selector = dfs.SLCCASelector(random_state=0, **parameters)
        expected = selector.fit(X.repeat(counts, axis=0), y.repeat(counts)).scores_
        assert_close(selector.fit(X, y, sample_weight=counts).scores_, expected)

    @pytest.mark.parametrize("projection", ["cca", "fda", "lfda"])
    def test_a_column_equal_to_the_target_is_first(self, shape, projection):
        X, y, _ = problem(*shape, "classes")
        X[:, 9] = y
        assert fit(X, y, projection=projection)[0].ranking_[9] == 1


def test_partitions_are_raised_until_a_block_fits_a_small_worker(monkeypatch):
    X, y, T = problem(2100, 4200, "regression")
    monkeypatch.setattr("dfs.selectors.slcca.plan._SMALL_TASK", 140 * 10**6)  # for a table that is quick to fit
    with pytest.raises(dfs.DfsError, match="n_partitions, or 'auto'"):
        fit(X, y, memory=130 * 10**6, n_partitions=2)
    selector, plan, blocks = fit(X, y, memory=130 * 10**6, n_iterations=1)
    assert selector.n_partitions_ == len(blocks) == 4
    assert plan.memory <= 130 * 10**6

    def ridge(Z, T):
        weights = np.linalg.solve(Z.T @ Z + Z.var(axis=0, ddof=1).sum() * np.eye(Z.shape[1]), Z.T @ scale(T))
        return weights * np.sqrt(1 - 1 / len(Z)) / 0.5, np.array([0.5])

    assert_close(selector.scores_, naive.slcca(scale(X), T, blocks, ridge))


def test_a_single_block_that_cannot_fit_is_refused_with_both_sizes():
    X = np.broadcast_to(np.float32(0), (30_000, 30_000))
    with pytest.raises(
        dfs.DfsError, match=r"needs [\d.]+ GB of memory per task, but each task has 500 MB.*n_partitions"
    ):
        fit(X, np.arange(30_000) % 2, memory=500 * 10**6, n_partitions=1)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_partitions": 0}, "n_partitions is 0"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": "big"}, "ridge"),
        ({"projection": "pls"}, "choose one of"),
        ({"projection": "fda"}, "needs classes"),
        ({"pca_components": 1.5}, "pca_components"),
        ({"feature_groups": [0, 1]}, "one label for each"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(dfs.DfsError, match=message):
        dfs.SLCCASelector(**parameters).fit(*toy())
