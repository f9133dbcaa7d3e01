from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br
from tests.report.simulated import FAMILIES, five_large_slopes, healthy, model_of


def concerns(fit):
    return {check.name: check.status for check in fit.diagnostics().concerns}


@pytest.mark.parametrize("family", FAMILIES)
def test_healthy_fits_get_a_clean_verdict(family):
    model = model_of(healthy(family), family)
    for fit in (model.mle(), model.map(), model.sample(seed=1)):
        found = fit.diagnostics()
        assert found.ok, found
        assert found.checks["outliers"].status == found.checks["calibration"].status == "ok"


def test_false_alarms_are_rare():
    fits = (
        model_of(healthy(family, rows, 2, seed), family).mle()
        for family in ("linear", "logistic", "binomial", "poisson")
        for rows in (40, 400)
        for seed in range(15)
    )
    assert sum(not fit.diagnostics().ok for fit in fits) <= 2


def test_a_short_run_is_not_to_be_relied_on():
    with pytest.warns(br.ConvergenceWarning):
        post = model_of(healthy("logistic"), "logistic").sample(draws=20, chains=2, seed=1)
    found = post.diagnostics()
    assert found.status == found.checks["convergence"].status == "problem"
    assert "draws=" in found.concerns[0].advice


@pytest.mark.parametrize(
    ("engine", "share", "status"),
    [("lockstep HMC", 0.01, "ok"), ("lockstep HMC", 0.1, "caution"), ("NUTS", 0.01, "caution")],
)
def test_rejected_trajectories_count_for_less_than_divergences_of_nuts(engine, share, status):
    post = model_of(healthy("linear", 40), "linear").sample(seed=1)
    diverging = np.random.default_rng(0).random(post.draws["sigma"].shape) < share
    post = replace(post, engine=engine, sample_stats={"diverging": diverging}, problem=None)
    assert post.diagnostics().checks["convergence"].status == status


@pytest.mark.parametrize("prior", [br.Laplace(lam="cv"), br.Laplace(scale=0.1)], ids=repr)
def test_a_prior_that_inflates_sigma_is_a_conflict_and_its_remedy_works(prior):
    model = br.Model.from_arrays(*five_large_slopes(), prior=prior)
    check = model.sample(seed=1).diagnostics().concerns[0]
    assert (check.name, check.status) == ("prior", "problem")
    assert "sigma" in check.finding
    assert concerns(model.with_prior(br.Laplace()).sample(seed=1)).get("prior") != "problem"


@pytest.mark.parametrize(
    "options",
    [{"prior": br.Gaussian(loc=-3, scale=0.1)}, {"intercept": br.Gaussian(loc=4, scale=0.1)}],
)
def test_a_prior_centred_far_from_the_data_is_a_conflict(options):
    model = model_of(healthy("logistic"), "logistic", **options)
    assert concerns(model.sample(seed=1))["prior"] == "problem"


def test_a_penalty_that_cross_validation_rejects_is_a_conflict():
    model = br.Model.from_arrays(*five_large_slopes(), prior=br.Laplace(lam=5))
    assert concerns(model.map())["prior"] == "problem"
    assert "prior" not in concerns(model.with_prior(br.Laplace(lam=0.1)).map())


def test_a_moderate_prior_is_no_conflict_and_its_slopes_are_named(titanic_train):
    model = br.Model("survived ~ age + sex + C(pclass)", titanic_train, prior=br.Laplace(lam=0.01))
    found = model.sample(seed=1).diagnostics()
    assert found.status == "caution"
    assert "C(pclass)" in found.checks["prior"].finding
    assert found.sensitivity["sex[T.male]"] > 0.05


def test_prior_sensitivity_equals_that_of_arviz():
    import arviz_stats
    import xarray as xr

    data = healthy("linear", 30, 1)
    model = br.Model("y ~ 0 + x0", data, prior=br.Gaussian(scale=0.2), sigma=1, standardize=False)
    post = model.sample(seed=1)
    slope = xr.DataArray(post.draws["coef"][..., 0], dims=["chain", "draw"])
    groups = {"posterior": slope, "log_prior": -0.5 * (slope / 0.2) ** 2}
    tree = xr.DataTree.from_dict({name: x.to_dataset(name="b") for name, x in groups.items()})
    expected = float(arviz_stats.psense(tree, group="prior")["b"])
    assert post.diagnostics().sensitivity["x0"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("method", ["mle", "map", "sample"])
def test_a_gross_outlier_is_a_problem_and_is_named(method, rows):
    data = healthy("linear", rows, 1).rename(index="person {}".format)
    data.loc["person 3", "y"] = 100
    options = {"seed": 1} if method == "sample" else {}
    found = getattr(model_of(data, "linear"), method)(**options).diagnostics()
    assert found.concerns[0][:2] == ("outliers", "problem")
    assert list(found.outliers) == ["person 3"]


def test_the_robust_family_bears_an_outlier():
    data = healthy("robust")
    data.loc[3, "y"] = 1000
    found = model_of(data, "robust").sample(seed=1).diagnostics()
    assert found.ok
    assert list(found.outliers) == [3]


def test_a_typing_error_in_a_predictor_is_found_but_a_rare_level_is_not():
    data = healthy("linear").assign(rare=np.arange(200) == 9)
    assert model_of(data, "linear").mle().diagnostics().ok
    data.loc[3, "x1"] = 100
    found = model_of(data, "linear").map().diagnostics()
    assert list(found.influential) == [3]
    assert "x1" in found.checks["influence"].finding


def test_cooks_distance_equals_that_of_statsmodels():
    data = healthy("poisson", 40, 2)
    theirs = sm.GLM(data.y, sm.add_constant(data[["x0", "x1"]]), sm.families.Poisson()).fit()
    largest = theirs.get_influence().cooks_distance[0].max()
    finding = model_of(data, "poisson").mle().diagnostics().checks["influence"].finding
    assert f"distance is {largest:.2f}." in finding


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_overdispersed_counts_are_found(family):
    data, rng = healthy(family), np.random.default_rng(1)
    if family == "poisson":
        data["y"] = rng.negative_binomial(2, 0.2, len(data))
    else:
        data["y"] = rng.binomial(data.trials, rng.beta(1, 1, len(data)))
    model = model_of(data, family)
    for fit in (model.mle(), model.sample(seed=1)):
        assert concerns(fit)["overdispersion"] == "problem"


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("calibration", lambda x, noise: x + x**2 / 2 + noise),
        ("spread", lambda x, noise: 3 * x + np.exp(x / 2) * noise),
        ("distribution", lambda x, noise: x + np.exp(noise)),
    ],
)
def test_each_kind_of_misfit_has_its_check(check, outcome):
    x, noise = np.random.default_rng(0).standard_normal((2, 600))
    assert check in concerns(br.Model.from_arrays(x[:, None], outcome(x, noise)).mle())


def test_an_mle_with_few_rows_for_each_predictor_is_a_problem(study):
    assert concerns(br.Model("treated ~ .", study).mle())["sample size"] == "problem"


def test_aliased_columns_and_an_unfinished_solver_are_raised():
    data = healthy("linear")
    assert concerns(model_of(data.assign(twice=2 * data.x0), "linear").mle()) == {
        "aliasing": "caution"
    }
    with pytest.warns(br.ConvergenceWarning):
        unfinished = model_of(data, "linear").mle("gd", learning_rate=0.01, max_iter=3)
    assert concerns(unfinished)["convergence"] == "problem"


def test_a_fit_without_rows_or_errors_is_not_called_clean(tmp_path):
    data = healthy("linear")
    model_of(data, "linear").sample(seed=1).save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").diagnostics().status == "incomplete"
    assert br.load(tmp_path / "fit.nc", data=data).diagnostics().ok
    assert model_of(data.assign(y=data.x0), "linear").mle().diagnostics().status == "incomplete"


@pytest.mark.parametrize("partitioned", [False, True])
def test_long_data_are_sampled_but_no_outlier_is_missed(partitioned):
    data = healthy("linear", 30_000, 2)
    data.loc[[5, 29_000], "y"] = 500
    rows = dd.from_pandas(data, npartitions=3) if partitioned else data
    found = model_of(rows, "linear").mle().diagnostics()
    assert list(found.outliers) == [5, 29_000]
    assert "of the 30,000 rows" in found.notes[0]


def test_frequency_weights_give_the_findings_of_repeated_rows():
    data = healthy("poisson", 300, 1).round()
    counted = data.value_counts().reset_index()
    whole = model_of(data, "poisson").mle().diagnostics().checks
    weighted = model_of(counted, "poisson", weights="count").mle().diagnostics().checks
    for name in ("overdispersion", "distribution", "influence"):
        assert weighted[name] == whole[name]


@settings(max_examples=8)
@given(st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_the_findings_do_not_depend_on_units(power, shift):
    data = healthy("linear", 80, 2)
    tables = (
        model_of(rows, "linear").mle().diagnostics().table
        for rows in (data, (data + shift) * 10**power)
    )
    pd.testing.assert_frame_equal(*tables)


def test_costly_checks_use_fewer_draws_and_say_so(monkeypatch):
    post = br.Model("progression ~ bmi + s5", br.datasets.diabetes()).sample(seed=1)
    whole, alone = post.diagnostics(), post.loo()
    pd.testing.assert_frame_equal(whole.loo.pointwise, alone.pointwise)
    means = post.predict(br.datasets.diabetes())["mean"]
    np.testing.assert_allclose(whole.examination.fitted.mean, means)
    monkeypatch.setattr("bayesreg.diagnose.examination._BUDGET", 1000)
    thinned = post.diagnostics()
    assert "one draw in" in str(thinned) and "one draw in" not in str(whole)
    assert thinned.table["status"].equals(whole.table["status"])
    assert 0 < abs(thinned.loo.elpd - alone.elpd) < 0.5
