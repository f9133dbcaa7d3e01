import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

import bayesreg as br
from tests.benchmarks.workloads import make


@pytest.mark.parametrize("threshold", [None, 0, 0.3])
def test_unit_weights_fit_the_outcome_on_a_signed_sum(study, study_test, threshold):
    X, y = study.drop(columns="treated"), study.treated
    correlations = X.corrwith(y)
    cut = 1.96 / np.sqrt(183) if threshold is None else threshold
    weights = np.sign(correlations) * (correlations.abs() > cut) / X.std(ddof=0)
    peer = sm.Logit(y, sm.add_constant(X @ weights)).fit(disp=False)
    expected = peer.predict(sm.add_constant(study_test[X.columns] @ weights))
    fit = br.Model("treated ~ .", study).unit_weights(threshold)
    assert_allclose(fit.predict(study_test)["mean"], expected, rtol=1e-6)
    assert fit.deviance == pytest.approx(-2 * peer.llf)


@pytest.mark.parametrize("family", ["binomial", "poisson", "robust"])
def test_unit_weights_have_one_size_in_every_family(family):
    X, y, *_, trials = make(f"small-{family}")
    for matrix in (X, scipy.sparse.csr_array(X)):
        slopes = br.Model.from_arrays(matrix, y, family, trials=trials).unit_weights().values[1:]
        sizes = np.abs(slopes) * np.sqrt(np.diag(np.cov(X.T, aweights=trials)))
        assert_allclose(sizes[sizes != 0], sizes.max())


def test_unit_weights_without_a_signal_predict_the_mean():
    X, y = make("medium-linear")[:2]
    fit = br.Model.from_arrays(X, y).unit_weights(threshold=1)
    assert fit.selected == ()
    assert_allclose(fit.predict(X)["mean"], y.mean())


def test_unit_weights_stay_finite_when_their_sum_separates():
    X, y = make("wide-logistic")[:2]
    fit = br.Model.from_arrays(X, y).unit_weights(threshold=0)
    assert "Firth" in str(fit)
    assert 0 < fit.deviance < fit.null_deviance
