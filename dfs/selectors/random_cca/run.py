"""The default ranking: screen the table down to the finalists, sum their products, and order them."""

import numpy as np

from dfs.engine.table import measure
from dfs.numerics.trends import Evidence
from dfs.selectors.job import Job
from dfs.selectors.random_cca.finalists import order_finalists
from dfs.selectors.random_cca.first_round import contrasts_for
from dfs.selectors.random_cca.plan import Plan
from dfs.selectors.random_cca.rounds import Known, known_rows
from dfs.selectors.random_cca.screening import Screened, screen
from dfs.selectors.random_cca.sums import sum_finalists


def rank_columns(job: Job, plan: Plan) -> np.ndarray:
    """Return the positions of the job's columns, best first."""
    executor, rng, table = job.executor, np.random.default_rng(job.seed), job.table.select(job.columns)
    n_rows, n_columns = table.shape
    forced = job.table.fetch(executor, job.included) if job.included.size else np.empty((n_rows, 0))
    known = known_rows(job.data, forced)
    if plan.screening:
        screened = screen(executor, plan.screening, table, _evidence(job, known), known, rng)
    else:
        screened = Screened(table, np.arange(n_columns), np.zeros(n_columns), None, np.arange(0), None)
    finalists = sum_finalists(executor, screened.table, known, screened.rule, screened.unscreened, rng)
    features = np.unique(job.features(job.columns[screened.finalists]), return_inverse=True)[1]
    order = order_finalists(executor, plan, finalists, table.shape, features, screened.carried, rng)
    return np.concatenate([screened.finalists[order], screened.dropped])


def _evidence(job: Job, known: Known) -> Evidence:
    """Return the first round's scores of the job's columns. A table that was measured without them is read again."""
    table = job.table
    if table.evidence is None:
        contrasts = contrasts_for(job.executor, job.data, table.source, job.columns, known)
        table = measure(job.executor, table.source, job.data.weights, contrasts=contrasts)
    assert table.evidence is not None
    return table.evidence.take(job.columns)
