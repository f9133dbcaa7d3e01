"""R's figures are those of the package ordinal, for its wine ratings."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesreg as br
from bayesreg.families import Ordinal, Parameters

RATINGS = "233444551213235423325544323232532343333332322454112223232223333412323244"
WINE = pd.DataFrame(
    {
        "rating": list(map(int, RATINGS)),
        "warm": np.arange(72) // 4 % 2,
        "contact": np.arange(72) // 2 % 2,
        "judge": np.arange(72) // 8,
    }
)
FORMULA = "rating ~ warm + contact"


def wine(formula=FORMULA, data=WINE, **options):
    return br.Model(formula, data, "ordinal", **options)


def on_scale(levels):
    return WINE.assign(rating=pd.Categorical(WINE.rating, levels, ordered=True))


def chances(cutpoints, eta):
    """(..., rows, categories), from the definition."""
    below = expit(np.asarray(cutpoints)[..., None, :] - np.asarray(eta)[..., None])
    return np.diff(below, prepend=0, append=1)


def dirichlet_density(cutpoints, concentrations):
    """In the cutpoints, up to a factor."""
    shares = chances(cutpoints, [0])[..., 0, :] ** np.subtract(concentrations, 1)
    return shares.prod(axis=-1) / np.cosh(cutpoints / 2).prod(axis=-1) ** 2


def test_the_mle_is_rs_clm():
    fit = wine().mle()
    estimates = [2.503102008, 1.527797658, -1.344383411, 1.250808798, 3.466886926, 5.006404204]
    errors = [0.5286801008, 0.4766226296, 0.5171020453, 0.4378802030, 0.5977604246, 0.7309063437]
    assert_allclose(fit.summary()[["estimate", "se"]].T, [estimates, errors], rtol=1e-7)
    assert list(fit.coef.index) == ["warm", "contact"]
    assert fit.cutpoints["cutpoint[2|3]"] == pytest.approx(1.250808798)
    assert (fit.log_likelihood, fit.aic) == pytest.approx((-86.4919233656, 184.9838467))
    assert fit.drop1()["lrt"][1:].tolist() == pytest.approx([26.92797513, 11.04300431])
    row = fit.predict({"warm": [1], "contact": [0]}).iloc[0]
    expected = [0.501575542821, 0.358572357307, 0.644321431862, 3]
    assert row[["mean[3]", "mean_lower[3]", "mean_upper[3]", "label"]].tolist() == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.thorough
def test_the_mle_with_groups_is_rs_clmm():
    fit = wine(f"{FORMULA} + (1 | judge)").mle()
    estimates = [3.061891, 1.833433, -1.623487, 1.512796, 4.227053, 6.086152]
    errors = [0.595076, 0.512171, 0.683386, 0.604437, 0.808978, 0.971940]
    assert_allclose(fit.summary()[["estimate", "se"]].T, [estimates, errors], rtol=5e-5)
    assert (fit.log_likelihood, *fit.group_sd) == pytest.approx((-81.5324607, 1.134783), rel=2e-5)
    effects = fit.group_sd.item() * np.random.default_rng(0).normal(size=100_000)
    new = fit.predict({"warm": [0], "contact": [0]}, groups="new").iloc[0, :5]
    assert_allclose(new.astype(float), chances(fit.cutpoints, effects).mean(axis=0), atol=0.003)


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=6, unique=True), st.floats(-10, 10))
def test_every_form_of_the_distribution_is_the_definition(cuts, eta):
    cuts, y = np.sort(cuts), np.arange(len(cuts) + 1.0)
    family, at = Ordinal(y.size), Parameters(np.full(y.size, eta), vector=cuts[:, None])
    expected = chances(cuts, [eta])[0]
    assert_allclose(family.mean_at(at)[:, 0], expected, atol=1e-14)
    assert_allclose(np.exp(family.log_density(y, at)), expected, atol=1e-14)
    assert_allclose(family.cdf(y, at), expected.cumsum(), atol=1e-14)


def test_two_categories_are_the_logistic_model():
    data = WINE.assign(rating=1 * (WINE.rating > 2))
    ours, theirs = wine(data=data).mle(se="robust"), br.Model(FORMULA, data).mle(se="robust")
    assert_allclose([-ours.cutpoints.item(), *ours.coef], theirs.coef, rtol=1e-8)
    assert_allclose(ours.summary()["se"].iloc[[2, 0, 1]], theirs.summary()["se"], rtol=1e-6)


def test_the_sandwich_sums_the_terms_of_each_row_and_cluster():
    fit, X = wine().mle(), WINE[["warm", "contact"]].to_numpy()
    point, root = fit.summary()["estimate"].to_numpy(), np.r_[fit.covariance_root, fit.vector_root]

    def logs(at):
        return np.log(chances(at[2:], X @ at[:2])[np.arange(72), WINE.rating - 1])

    scores = np.array([logs(point + h) - logs(point - h) for h in 1e-6 * np.eye(6)]).T / 2e-6
    by_judge = scores.reshape(9, 8, 6).sum(axis=1) * np.sqrt(9 / 8 * 71 / 72)
    for options, sums in [({"se": "robust"}, scores), ({"cluster": "judge"}, by_judge)]:
        errors = np.linalg.norm(sums @ root @ root.T, axis=0) * np.sqrt(72 / 66)
        assert_allclose(wine().mle(**options).summary()["se"], errors, rtol=1e-6)


def test_frequencies_offsets_and_sparse_columns_change_nothing():
    plain = wine().mle().summary()[["estimate", "se"]]
    cells = WINE.groupby(["rating", "warm", "contact"]).size().rename("n").reset_index()
    assert_allclose(wine(data=cells, weights="n").mle().summary()[["estimate", "se"]], plain)
    X = scipy.sparse.csr_array(WINE[["warm", "contact"]].to_numpy())
    moved = br.Model.from_arrays(X, WINE.rating, "ordinal", offset=7 + WINE.warm).mle().summary()
    assert_allclose(
        moved["estimate"] - plain["estimate"].to_numpy(), [-1, 0, 7, 7, 7, 7], atol=1e-8
    )


@pytest.mark.parametrize(
    "prior", [br.Laplace(lam=0.1), br.Laplace(lam=0.1, grouped=True)], ids=repr
)
@pytest.mark.thorough
def test_the_lasso_meets_the_conditions_of_its_objective(prior):
    model = wine(f"{FORMULA} + C(judge)", prior=prior)
    fit = model.map()
    below = np.pad(chances(fit.cutpoints, model.problem.design.rows.X @ fit.coef).cumsum(1), (1, 0))
    score = sum(below[1 + np.arange(72), WINE.rating - k] for k in (0, 1)) - 1
    assert score.sum() == pytest.approx(0, abs=1e-7)
    assert [score @ (2 * WINE[name] - 1) / 72 for name in ("warm", "contact")] == pytest.approx(
        [0.1, 0.1]
    )
    assert_allclose(model.path([0.3, 0.1]).coef.iloc[1], fit.coef, atol=1e-3)


def test_cross_validation_is_that_of_refits_even_with_a_lone_row_in_a_category():
    data = on_scale(range(1, 7))
    data.loc[0, "rating"], folds = 6, np.arange(72) % 3
    losses = [
        -2 * wine(data=data[folds != k], prior=br.Laplace(lam=0.05)).map()
        .predictive(data[folds == k]).logpdf(data.rating[folds == k])
        for k in range(3)
    ]  # fmt: skip
    found = wine(data=data, prior=br.Laplace()).cv(folds, [0.2, 0.05]).table["mean"][1]
    assert found == pytest.approx(np.mean(losses), rel=1e-5)


def test_empty_categories_leave_the_mle_as_it_is_and_get_no_probability():
    fit, plain = wine(data=on_scale([0, 1, 2, 2.5, 3, 4, 5, 6])).mle(), wine().mle()
    assert_allclose(fit.summary()[:2], plain.summary()[:2])
    assert_allclose(fit.cutpoints, [-np.inf, *plain.cutpoints.iloc[[0, 1, 1, 2, 3]], np.inf])
    assert fit.aic == pytest.approx(plain.aic)
    assert_allclose(fit.predictive(WINE).mean()[:, [0, 3, 7]], 0, atol=1e-300)
    assert "No row is in the category 0, 2.5, 6" in fit.notes[0]


@pytest.mark.parametrize("counts", [(6, 9, 4), (7, 1, 5), (7, 0, 5)])
@pytest.mark.thorough
def test_the_posterior_is_that_of_numerical_integration(counts):
    y = np.repeat(range(3), counts)
    x = np.random.default_rng(0).normal(size=y.size) + y
    x = (x - x.mean()) / x.std()
    axes = np.linspace(-2, 5, 50), np.linspace(-4.5, 3.5, 60), np.linspace(0.02, 2.7, 70) ** 2
    slope, lower, gap = np.meshgrid(*axes, indexing="ij")
    cuts = np.stack([lower, lower + gap], axis=-1)
    weights = chances(cuts, slope[..., None] * x)[..., np.arange(y.size), y].prod(axis=-1)
    prior = dirichlet_density(cuts, [0.5, 1 / 3 + (counts[1] == 0), 0.5])
    weights *= np.exp(-(slope**2) / 2) * prior * np.sqrt(gap)
    labels = pd.Categorical(y, range(3), ordered=True)
    post = br.Model("y ~ x", {"y": labels, "x": x}, "ordinal", br.Gaussian(scale=1)).sample(seed=1)
    cutpoints = post.draws["cutpoints"]
    found = post.draws["coef"], cutpoints[..., 0], np.diff(cutpoints)
    for draws, values in zip(found, (slope, lower, gap), strict=True):
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert [draws.mean(), draws.std()] == pytest.approx([mean, sd], abs=0.12 * sd)


@pytest.mark.thorough
def test_many_categories_get_the_dirichlet_posterior_and_empty_neighbours_share_evenly():
    counts = np.array([0, 0, 30, 3, 2, 4, 1, 3, 2, 0, 0, 0, 5, 2, 3, 2, 3, 0, 0, 0])
    y = pd.Categorical(np.repeat(range(20), counts), range(20), ordered=True)
    cuts = br.Model("y ~ 1", {"y": y}).sample(seed=1).vector_draws()
    shapes = np.maximum(counts + 1 / 20, 4 / 3)
    shapes[:2], shapes[9:12], shapes[17:] = 1 / 2 / 2, 4 / 3 / 3, 1 / 2 / 3
    assert_allclose(chances(cuts, [0]).mean(axis=(0, 1)), shapes / shapes.sum(), rtol=0.15)
    assert expit(cuts[:, 2]).mean() == pytest.approx(shapes[:3].sum() / shapes.sum(), abs=0.006)


@pytest.mark.thorough
def test_the_pymc_model_has_the_same_density():
    model = wine(data=on_scale([1, 2, 2.5, 3, 4, 5]), prior=br.Gaussian(scale=1)).to_pymc()
    density = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    X, y = 2 * WINE[["warm", "contact"]].to_numpy() - 1, WINE.rating - (WINE.rating < 3)
    gaps = []
    for free in np.random.default_rng(0).normal(size=(3, 7)):
        slopes, cuts = free[:2], np.r_[free[2], np.exp(free[3:])].cumsum()
        logs = np.log(chances(cuts, X @ slopes)[np.arange(72), y]).sum() - slopes @ slopes / 2
        logs += np.log(dirichlet_density(cuts, np.array([3, 1, 8, 1, 1, 3]) / 6))
        gaps.append(logs - density({"slopes": slopes, "centred_cutpoints_ordered__": free[2:]}))
    assert np.ptp(gaps) < 1e-8


def test_effects_and_intervals_are_those_of_the_categories(posterior_of):
    post = posterior_of(wine().mle(), 400)
    slopes, cuts = post.parameter_draws()[0], post.vector_draws()
    cold, warm = (
        chances(cuts, slopes @ np.c_[np.full(72, k), WINE.contact].T).mean(axis=(0, 1))
        for k in (0, 1)
    )
    assert_allclose(post.marginal_effects("warm")["estimate"], warm - cold)
    assert_allclose(post.contrasts("warm")["estimate"], warm - cold)
    predictive = post.predictive({"warm": [0, 1], "contact": [0, 1]})
    assert np.transpose(predictive.interval(0.8)).tolist() == [[1, 3], [3, 5]]
    assert_allclose(predictive.cdf(2), predictive.mean()[:, :2].sum(axis=1))


def test_only_a_stated_order_counts():
    words = np.array(["low", "medium", "high"])[WINE.rating // 2]
    ordered = WINE.assign(rating=pd.Categorical(words, ["low", "medium", "high"], ordered=True))
    fit = br.Model(FORMULA, ordered).mle()
    assert list(fit.cutpoints.index) == ["cutpoint[low|medium]", "cutpoint[medium|high]"]
    assert (fit.coef > 0).all()
    for column in (words, pd.Categorical(words)):
        with pytest.raises(br.InputError, match="have no order"):
            wine(data=WINE.assign(rating=column))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: wine("rating ~ 0 + warm"), "no intercept to remove"),
        (lambda: wine().mle(firth=True), "not the ordinal family"),
        (lambda: wine().best_subset(), "ordinal family's subsets"),
        (lambda: wine("rating ~ high", WINE.assign(high=WINE.rating > 3)).mle(), "separation"),
        (lambda: wine("rating ~ warm + (1 | g)", WINE.assign(g=WINE.rating)).mle(), "never varies"),
    ],
)
def test_what_cannot_work_is_refused(call, words):
    with pytest.raises(br.InputError, match=words):
        call()


@pytest.mark.parametrize(("spread", "status"), [(1.0, "ok"), (2.0, "caution")])
def test_odds_that_are_not_proportional_are_named(spread, status):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=800), "arm": np.arange(800) % 2})
    data["y"] = np.digitize(data.x + rng.logistic(size=800) * spread**data.arm, [-1.5, 0, 1.5])
    found = wine("y ~ x + arm", data).mle().diagnostics().checks["proportional odds"]
    assert found.status == status
    assert ("odds ratio of arm differs" in found.finding) == (status == "caution")


def test_a_rating_that_is_fitted_as_a_number_is_pointed_here():
    assert "family='ordinal'" in " ".join(br.Model(FORMULA, WINE).mle().remarks())
