import numpy as np
import pytest

import bayesreg as br
from bayesreg.sample.approximation import approximate
from bayesreg.sample.target import Target

X = np.random.default_rng(0).standard_normal((100, 4))
ERRORS = np.random.default_rng(1).standard_t(4, 100)


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-5])
@pytest.mark.parametrize("outlier", [0, 1e4])
def test_the_robust_familys_sigma_is_found_however_strong_the_signal(noise, outlier):
    y = X @ [1, -1, 2, 0] + noise * ERRORS + outlier * (np.arange(100) == 7)
    found = approximate(Target(br.Model.from_arrays(X, y, "robust").problem))
    assert abs(found.normal.log_sigma - np.log(noise)) < 0.5


def test_an_exact_fit_under_heavy_tails_is_refused():
    with pytest.raises(br.InputError, match="sigma falls to zero"):
        br.Model.from_arrays(X, X @ [1, -1, 2, 0], "robust").sample(seed=1)


@pytest.mark.parametrize("prior", [br.Gaussian(), br.Laplace()], ids=repr)
def test_a_rare_class_that_the_other_levels_rule_out_keeps_a_finite_scale(prior):
    rng = np.random.default_rng(0)
    level = rng.choice(12, 2000, p=np.r_[0.03, np.full(11, 0.97 / 11)])
    columns = np.c_[level[:, None] == np.arange(1, 12), rng.standard_normal((2000, 20))]
    model = br.Model.from_arrays(columns, level > 0, prior=prior)
    assert abs(approximate(Target(model.problem)).normal.log_scale) < 2
    assert model.sample(seed=1).converged
