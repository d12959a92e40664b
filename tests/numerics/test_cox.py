import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from dfs.numerics.cox import RiskSets, fit_cox


@pytest.mark.parametrize("ridge", [1e-8, 5.0])
def test_the_fit_is_scikit_survivals_with_ties_weights_and_times_of_zero(ridge):
    rng = np.random.default_rng(0)
    Z, event, weights = rng.standard_normal((90, 4)), rng.random(90) < 0.7, rng.integers(1, 4, 90)
    time = np.floor(3 * rng.exponential(np.exp(Z[:, 0])))
    repeated = Surv.from_arrays(event.repeat(weights), time.repeat(weights))
    expected = CoxPHSurvivalAnalysis(alpha=ridge, tol=1e-12).fit(Z.repeat(weights, axis=0), repeated).coef_
    np.testing.assert_allclose(fit_cox(Z, RiskSets.of(time, event, weights), ridge), expected, atol=1e-6)
