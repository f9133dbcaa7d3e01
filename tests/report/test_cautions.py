"""The checks of events, missing values, wild predictors and residuals, and which are printed."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.signal
import statsmodels.api as sm

import bayesreg as br
from bayesreg.diagnose.quick_checks import cautions
from tests.report.simulated import FAMILIES, healthy, model_of

X, Z, NOISE = np.random.default_rng(0).standard_normal((3, 300))


def table(y, **columns):
    return pd.DataFrame({"x": X, "z": Z, "y": y} | columns)


def concerns(fit):
    return {check.name: check for check in fit.diagnostics().concerns}


@pytest.mark.parametrize("order", [None, "y", "x0"])
@pytest.mark.parametrize("family", FAMILIES)
def test_healthy_rows_raise_nothing_in_any_order(family, order):
    data = healthy(family, 600)
    fit = model_of(data.sort_values(order) if order else data, family).mle()
    assert not concerns(fit)
    assert cautions(fit) == ()


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_twelve_events_do_not_carry_twelve_slopes(family):
    data = healthy("linear", 1000, 12).assign(y=1 * (np.arange(1000) % 84 == 0))
    model = model_of(data, family)
    for fit, status in ((model.mle(), "problem"), (model.map(), "caution")):
        check = concerns(fit)["sample size"]
        assert check.status == status
        assert "12 events" in check.finding
        assert check.finding in " ".join(fit.remarks())


def test_losing_a_third_of_the_rows_is_raised_even_without_them(tmp_path):
    fit = br.Model("y ~ .", table(Z + NOISE, x=np.where(np.arange(300) % 3, X, np.nan))).mle()
    assert list(concerns(fit)) == ["missing values"]
    fit.save(tmp_path / "fit.nc")
    for each in (fit, br.load(tmp_path / "fit.nc")):
        assert "100 of the 300 rows" in cautions(each)[0]
    assert (
        br.Model("y ~ .", table(Z, x=np.where(np.arange(300) % 9, X, np.nan), z=NOISE))
        .mle()
        .diagnostics()
        .ok
    )


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("linear", 3 * Z + X**2 / 2 + NOISE),
        ("robust", 3 * Z + X**2 / 2 + NOISE),
        ("logistic", Z + X**2 - 1 + 1.7 * NOISE > 0),
        ("poisson", np.random.default_rng(1).poisson(np.exp(Z / 2 + np.minimum(X**2, 5) / 3))),
        ("multinomial", np.where(X**2 + NOISE > 1.5, "a", np.where(np.roll(X, 7) > 0, "b", "c"))),
    ],
)
def test_an_omitted_u_shape_is_named_and_its_remedy_works(family, y):
    fit = br.Model("y ~ x + z", table(y), family).mle()
    assert "along x," in concerns(fit)["linearity"].finding
    assert any("along x," in caution for caution in cautions(fit))
    assert "linearity" not in concerns(br.Model("y ~ bs(x, df=5) + z", table(y), family).mle())


@pytest.mark.parametrize(
    ("x", "sd"),
    [(X, np.exp(X / 2)), (X, 0.3 + abs(X)), (X > 0.8, 1 + 2 * (X > 0.8))],
    ids=["rising", "at both ends", "in a small group"],
)
def test_spread_that_follows_a_predictor_without_a_slope_is_named(x, sd):
    found = concerns(br.Model("y ~ .", table(5 * Z + sd * NOISE, x=x)).mle())
    assert "with x" in found["spread"].finding
    assert "linearity" not in found


@pytest.mark.parametrize("partitioned", [False, True])
def test_serial_correlation_is_that_of_statsmodels(partitioned):
    data = table(Z + scipy.signal.lfilter([1], [1, -0.7], NOISE))
    expected = sm.tsa.acf(sm.OLS(data.y, sm.add_constant(data[["x", "z"]])).fit().resid)[1]
    fit = br.Model("y ~ .", dd.from_pandas(data, npartitions=1) if partitioned else data).mle()
    assert f"of {expected:.2f}," in concerns(fit)["independence"].finding
    assert len(cautions(fit)) == (0 if partitioned else 1)


def test_a_growing_time_series_is_not_taken_for_sorted_rows():
    data = table(np.cumsum(3 + NOISE), x=np.arange(300))
    assert "sorted by x" in concerns(br.Model("y ~ x", data).mle())["independence"].advice


def test_rows_sorted_by_the_outcome_within_groups_raise_nothing():
    data = table(Z + NOISE, x=np.arange(300) % 5).sort_values(["x", "y"])
    assert br.Model("y ~ .", data).mle().diagnostics().ok


@pytest.mark.parametrize("shared", [0, 1])
def test_declared_groups_are_checked_wherever_their_rows_lie(shared):
    person = np.arange(300) % 50
    data = table(Z + NOISE + shared * np.random.default_rng(1).standard_normal(50)[person])
    fit = br.Model("y ~ .", data, folds=br.Folds(5, groups=person)).mle()
    assert ("independence" in concerns(fit)) == bool(shared)


@pytest.mark.parametrize(
    ("rows", "predictors", "wild", "value"),
    [(200, 3, [3], 1e6), (200, 3, [3, 50, 90], 999), (40, 60, [3], 1e6), (30_000, 2, [3], 1e6)],
)
def test_a_wild_predictor_value_is_named(rows, predictors, wild, value):
    data = healthy("linear", rows, predictors).eval("age = 50 + 12 * x0").drop(columns="x0")
    model = model_of(data, "linear", prior=br.Gaussian(lam=0.1))
    assert cautions(model.map()) == ()
    data.loc[wild, "age"] = value
    fit = model_of(data, "linear", prior=br.Gaussian(lam=0.1)).map()
    assert list(fit.diagnostics().influential) == wild
    assert f"age (about {round(value, -3):g} in size)" in cautions(fit)[0]


def test_overdispersion_is_printed():
    y = np.random.default_rng(0).negative_binomial(2, 1 / 14, 300)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit().pearson_chi2 / 300
    (caution,) = cautions(fit := br.Model("y ~ x", table(y), "poisson").mle())
    assert float(caution.split()[3]) == pytest.approx(expected, rel=0.01)
    assert "The counts vary" in str(fit)


def test_uneven_sampling_weights_raise_no_false_alarms():
    def ok(family, seed):
        weights = np.random.default_rng(seed).lognormal(0, 1.2, 400)
        fit = model_of(healthy(family, 400, 3, seed), family, weights=weights).mle()
        return fit.diagnostics().ok

    assert sum(not ok(family, seed) for family in ("linear", "poisson") for seed in range(15)) <= 1


def test_cautions_load_no_plotting_library():
    script = (
        "import sys, bayesreg as br; from bayesreg.diagnose.quick_checks import cautions\n"
        "cautions(br.Model('progression ~ bmi', br.datasets.diabetes()).mle())\n"
        "assert not [m for m in sys.modules if m.startswith(('matplotlib', 'jinja', 'arviz'))]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_too_little_data_is_said_once(table_of, model_of):
    fit = model_of("logistic", table_of("logistic", 30)).mle()
    said = [note for note in fit.remarks() if "fewer than 10 rows" in note or "events" in note]
    assert len(said) == 1
