import pickle
import subprocess
import sys
import warnings
from dataclasses import fields

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import bayesreg as br

rng = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        "x": rng.uniform(1, 9, 150),
        "z": rng.normal(size=150),
        "g": rng.choice(["north", "south", "a/b"], 150),
        "w": rng.integers(1, 4, 150),
        "kind": rng.choice(["cat", "dog", "eel"], 150),
        "ill": rng.choice(["case", "control"], 150),
        "count": rng.integers(0, 5, 150),
        "tries": rng.integers(4, 9, 150),
    },
    index=[f"patient-{k}" for k in range(150)],
).assign(y=lambda table: table.x + table.z + rng.normal(size=150))
DATA.iloc[3, 0] = np.nan

MODELS = {
    "linear": ("y", {"weights": "w", "sigma": br.HalfCauchy(2), "penalty_factors": {"x": 0.5}}),
    "robust": ("y", {"family": br.Robust(df=3)}),
    "logistic": ("ill", {"event": "case", "intercept": br.Gaussian(scale=2), "folds": "w"}),
    "binomial": ("count", {"trials": "tries"}),
    "poisson": ("count", {"family": "poisson", "offset": "z"}),
    "multinomial": ("kind", {"family": "multinomial"}),
    "one-vs-all": ("kind", {"family": "one-vs-all"}),
}
METHODS = {
    "mle": lambda model: model.mle(),
    "map": lambda model: model.map(),
    "posterior": lambda model: model.sample(seed=1),
    "best subset": lambda model: model.best_subset(),
    "unit weights": lambda model: model.unit_weights(),
    "prior": lambda model: model.prior_predictive(50, seed=1),
    "descent": lambda model: model.with_prior(br.Gaussian(lam=0.1)).map(solver="bfgs"),
    "horseshoe": lambda model: model.with_prior(br.Horseshoe()).sample(seed=1),
    "projection": lambda model: model.sample(seed=1).select().submodel(),
}
PAIRS = [(family, method) for family in MODELS for method in ("mle", "map", "posterior")]
PAIRS += [("linear", method) for method in list(METHODS)[3:]]


def model_of(family):
    outcome, options = MODELS[family]
    return br.Model(f"{outcome} ~ x + g", DATA, prior=br.Laplace(lam=0.01), **options)


def reloaded(fit, folder, *data, rows=False, **options):
    fit.save(folder / "fit.nc", rows=rows)
    return br.load(folder / "fit.nc", *data, **options)


def assert_same_predictions(first, second, new=DATA):
    assert_frame_equal(first.predict(new), second.predict(new), check_exact=True)


@pytest.mark.parametrize(("family", "method"), PAIRS)
def test_every_kind_of_fit_survives_a_file_and_a_pickle(tmp_path, family, method):
    fit = METHODS[method](model_of(family))
    copies = reloaded(fit, tmp_path), reloaded(fit, tmp_path, rows=True)
    for copy in (*copies, pickle.loads(pickle.dumps(fit))):
        assert type(copy) is type(fit)
        assert_same_predictions(fit, copy)
        assert_frame_equal(copy.summary(), fit.summary(), check_exact=True)
        assert copy.facts() == fit.facts()
        assert repr([getattr(copy.settings, f.name) for f in fields(fit.settings)]) == repr(
            [getattr(fit.settings, f.name) for f in fields(fit.settings)]
        )
    assert str(copies[1]) == str(fit)


@pytest.mark.parametrize("family", MODELS)
def test_a_pickled_model_fits_the_same(family):
    model = model_of(family)
    assert pickle.loads(pickle.dumps(model)).map().coef.equals(model.map().coef)


TERMS = [
    "scale(x)",
    "poly(z, 3)",
    "bs(x, df=4)",
    "C(g, Sum)",
    "C(w, Helmert)",
    "kind:z",
    "I(x > 4)",
]


@given(st.lists(st.sampled_from(TERMS), min_size=1, unique=True), st.integers(1, 20))
def test_any_formula_predicts_identically_after_loading(tmp_path_factory, terms, rows):
    fit = br.Model("y ~ " + " + ".join(terms), DATA).mle()
    new = DATA.iloc[rows::-1, ::-1]
    assert_same_predictions(fit, reloaded(fit, tmp_path_factory.mktemp("fit")), new)


def test_a_fresh_process_predicts_identically(tmp_path):
    fit = br.Model("y ~ " + " + ".join(TERMS), DATA).sample(seed=1)
    fit.save(tmp_path / "fit.nc")
    DATA.to_parquet(tmp_path / "new.parquet")
    command = ["predict", "fit.nc", "new.parquet", "--output", "out.parquet"]
    subprocess.run([sys.executable, "-m", "bayesreg", *command], cwd=tmp_path, check=True)
    expected = fit.predict(DATA).reset_index(drop=True)
    assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, check_exact=True)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_a_model_of_arrays_gets_its_rows_back(tmp_path, convert):
    X, y, weights = convert(DATA[["z", "tries"]].to_numpy()), DATA.y.to_numpy(), DATA.w.to_numpy()
    fit = br.Model.from_arrays(X, y, weights=weights).mle()
    for copy in (
        reloaded(fit, tmp_path, rows=True),
        reloaded(fit, tmp_path, (X, y), weights=weights),
    ):
        assert_same_predictions(fit, copy, X)
        assert_frame_equal(copy.drop1(), fit.drop1())


def test_training_rows_are_stored_only_on_request(tmp_path):
    fit = model_of("logistic").sample(seed=1)
    for rows in (False, True):
        reloaded(fit, tmp_path, rows=rows)
        content = (tmp_path / "fit.nc").read_bytes()
        assert (b"patient-77" in content) == rows
        assert (DATA.x.iloc[77].tobytes() in content) == rows
        shapes = []
        with h5py.File(tmp_path / "fit.nc") as file:
            file.visititems(lambda _, item, to=shapes: to.extend(getattr(item, "shape", ())))
        assert (149 in shapes) == rows


def test_what_needs_the_rows_asks_for_them_and_checks_them(tmp_path):
    fit = model_of("linear").sample(seed=1)
    with pytest.raises(br.InputError, match=r"needs the training rows.*br\.load\(path, data="):
        reloaded(fit, tmp_path).loo()
    assert reloaded(fit, tmp_path, rows=True).loo().elpd == fit.loo().elpd
    assert reloaded(fit, tmp_path, DATA[::-1]).loo().elpd == pytest.approx(fit.loo().elpd)
    for other in DATA[1:], DATA.assign(y=DATA.y.to_numpy()[::-1]), DATA.assign(x=DATA.x + 1):
        with pytest.raises(br.InputError, match="not the rows that were fitted"):
            br.load(tmp_path / "fit.nc", other)


def test_a_loaded_fit_can_be_saved_again(tmp_path):
    fit = model_of("logistic").map()
    loaded = reloaded(fit, tmp_path)
    assert_same_predictions(fit, reloaded(loaded, tmp_path, DATA))
    with pytest.raises(br.InputError, match="needs the training rows"):
        loaded.save(tmp_path / "other.nc", rows=True)
    assert [file.name for file in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.parametrize("index", [pd.date_range("2020", periods=150), [DATA.g, DATA.w]], ids=type)
def test_stored_rows_keep_their_index(tmp_path, index):
    fit = br.Model("y ~ poly(x, 2) + kind", DATA.set_index(index)).mle()
    copy = reloaded(fit, tmp_path, rows=True)
    assert copy.residuals().equals(fit.residuals())


def test_the_users_own_function_must_be_handed_over_again(tmp_path):
    fit = br.Model("y ~ wave(x)", DATA, functions={"wave": np.sin}).mle()
    with pytest.raises(br.InputError, match="calls the function 'wave'"):
        reloaded(fit, tmp_path)
    assert_same_predictions(fit, reloaded(fit, tmp_path, functions={"wave": np.sin}))


def test_arviz_opens_a_saved_posterior(tmp_path):
    fit = model_of("logistic").sample(seed=1)
    fit.save(tmp_path / "fit.nc", rows=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    opened = arviz.from_netcdf(tmp_path / "fit.nc")
    assert opened.posterior["term"].values.tolist() == list(fit.coef.index)
    means = arviz.summary(opened, var_names=["coef"], round_to=12)["mean"]
    np.testing.assert_allclose(means, fit.coef, atol=1e-9)
    assert opened.observed_data["y"].sum() == (DATA.dropna().ill == "case").sum()
