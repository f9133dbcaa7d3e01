"""Whatever the family, the prior and the data: a converged answer or a refusal, and no crash."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br

FAMILIES = ("linear", "robust", "logistic", "binomial", "poisson", "multinomial")
PRIORS = (None, br.Gaussian(), br.Laplace(), br.ElasticNet(), br.Horseshoe(), br.Flat())
TWISTS = (
    "none",
    "heavy weights",
    "tiny y",
    "huge y",
    "wild x",
    "cubed cauchy",
    "copy",
    "one event",
)


def extreme_model(seed):
    rng = np.random.default_rng(seed)
    family, prior, twist = (each[rng.integers(len(each))] for each in (FAMILIES, PRIORS, TWISTS))
    rows, width = rng.choice([3, 5, 12, 60]), rng.choice([1, 3, 8])
    X, options = rng.normal(size=(rows, width)), {}
    eta = X[:, 0] * rng.choice([0, 1, 4])
    y = {
        "logistic": 1 * (eta + rng.logistic(size=rows) > 0),
        "binomial": rng.binomial(5, 1 / (1 + np.exp(-eta))),
        "poisson": rng.poisson(np.exp(eta.clip(-5, 5))),
        "multinomial": np.digitize(eta + rng.logistic(size=rows), [-0.7, 0.7]),
    }.get(family, eta + rng.normal(size=rows))
    if family == "binomial":
        options["trials"] = 5
    match twist:
        case "heavy weights":
            options["weights"] = np.full(rows, 1e6)
        case "tiny y" | "huge y" if family in ("linear", "robust"):
            y = y * rng.choice([1e-100, 1e-12]) ** (1 if twist == "tiny y" else -1)
        case "wild x":
            X[0, 0] = 1e6
        case "cubed cauchy":
            X = rng.standard_cauchy(X.shape) ** 3
        case "copy":
            X[:, -1] = X[:, 0]
        case "one event":
            X[:, -1] = np.arange(rows) == 0
    return br.Model.from_arrays(X, y, family, prior, **options), (family, prior, twist, rows, width)


def exercise(seed):
    for verb in ("mle", "sample"):
        try:
            model = extreme_model(seed)[0]
            fit = model.mle() if verb == "mle" else model.sample(seed=1)
        except br.InputError:
            continue
        assert fit.converged
        assert np.isfinite(fit.parameter_draws()[0]).all()
        assert "Model:" in str(fit)


@settings(max_examples=40)
@given(st.integers(0, 299))
def test_extreme_data_give_an_answer_or_a_refusal(seed):
    exercise(seed)


def test_three_rows_with_three_predictors_converge_under_a_learned_scale():
    X = np.random.default_rng(0).normal(size=(3, 4))
    post = br.Model.from_arrays(X[:, 1:], X[:, 0], prior=br.Gaussian()).sample(seed=1)
    assert post.converged
    assert post.engine == "independent draws"


def test_an_outcome_in_tiny_units_gives_the_same_posterior_or_a_refusal():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    usual, tiny = (br.Model.from_arrays(X, y * unit).sample(seed=1) for unit in (1, 1e-100))
    np.testing.assert_allclose(tiny.coef * 1e100, usual.coef, atol=0.01)
    with pytest.raises(br.InputError, match="other units"):
        br.Model.from_arrays(X, y * 1e-100, prior=br.Laplace()).sample(seed=1)


def test_thousands_of_chains_are_long_enough_to_be_checked():
    model = br.Model.from_arrays([[0], [1], [2], [3]], [0, 1, 0, 1])
    post = model.sample(chains=1200, seed=1)
    assert post.converged
    assert post.draws["coef"].shape == (1200, 100, 2)
