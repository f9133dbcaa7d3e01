import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bayesreg as br

DIABETES = br.datasets.diabetes()
PRIORS = [br.Gaussian(lam="cv"), br.Laplace(lam="cv-1se"), br.ElasticNet(l1_ratio=[0.2, 0.8])]


def refitted(formula, table, labels, prior, score, **options):
    """The score of each fold, by a new model for each."""
    models = (br.Model(formula, table[labels != k], prior=prior, **options) for k in set(labels))
    pairs = zip(models, (table[labels == k] for k in set(labels)), strict=True)
    outcome = formula.split()[0]
    return np.array([score(new[outcome], m.map().predict(new)["mean"]) for m, new in pairs])


def test_the_curve_and_its_lambdas_match_glmnet(r_reference, study):
    tables = {"depression_study": (study, "treated"), "diabetes": (DIABETES, "progression")}
    for key, (table, outcome) in tables.items():
        given, model = r_reference[key]["cv"], br.Model(f"{outcome} ~ .", table, prior=br.Laplace())
        cv = model.cv(np.arange(len(table)) % 10, given["lams"][::-1])
        np.testing.assert_allclose(cv.table["mean"], given["mean"], rtol=1e-6)
        np.testing.assert_allclose(cv.table["se"], given["se"], rtol=1e-5)
        assert list(cv.table["nonzero"]) == given["nonzero"]
        assert (cv.lam_min, cv.lam_1se) == (given["lam_min"], given["lam_1se"])


@pytest.mark.parametrize("family", ["linear", "robust"])
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_tuned_predictions_do_not_depend_on_the_units(prior, family):
    dollars = br.datasets.houses().iloc[::10]
    thousands = dollars.assign(price=dollars.price / 1000 - 50, area=dollars.area / 9 + 1e7)
    first, second = (
        br.Model("price ~ .", table, family, prior).map().predict(table)["mean"]
        for table in (dollars, thousands)
    )
    np.testing.assert_allclose(first, 1000 * (second + 50), rtol=1e-6)


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "robust", "multinomial"])
@pytest.mark.parametrize("prior", [br.Gaussian(), br.ElasticNet()], ids=repr)
def test_cross_validation_takes_weights_for_repeated_rows(family, prior):
    y = {"logistic": 180, "multinomial": 120, "poisson": 50}.get(family, 1)
    table = DIABETES[:120].assign(y=DIABETES.progression // y, fold=np.arange(120) % 4)
    weights = np.arange(120) % 3
    formula, options = "y ~ bmi + bp + s5", {"family": family, "prior": prior, "folds": "fold"}
    weighted = br.Model(formula, table, weights=weights, **options).cv()
    repeated = br.Model(formula, table.loc[table.index.repeat(weights)], **options).cv()
    pd.testing.assert_frame_equal(weighted.table, repeated.table, rtol=1e-5)


def test_transforms_are_learned_inside_each_fold():
    labels, prior = np.arange(442) // 221, br.Laplace(lam=3)
    table, formula = DIABETES.sort_values("bmi"), "progression ~ poly(bmi, 3) + bp"
    cv = br.Model(formula, table, prior=prior).cv(labels, [3])
    expected = refitted(formula, table, labels, prior, metrics.mean_squared_error)
    assert cv.table["mean"][0] == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("auc", metrics.roc_auc_score),
        ("misclassification", lambda y, p: metrics.zero_one_loss(y, p > 0.5)),
        ("log_score", lambda y, p: -metrics.log_loss(y, p)),
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
    ],
)
def test_other_scores_match_scikit_learns(name, score):
    table, labels = DIABETES[:440], np.arange(440) % 4
    if name not in ("mae", "rmse"):
        table = table.assign(progression=1 * (table.progression > 140))
    prior = br.Laplace(lam=0.02)
    cv = br.Model("progression ~ .", table, prior=prior).cv(labels, [1000, 0.02], name)
    expected = refitted("progression ~ .", table, labels, prior, score)
    assert cv.table["mean"][1] == pytest.approx(expected.mean(), rel=1e-5)
    assert cv.table["se"][1] == pytest.approx(expected.std(ddof=1) / 2, rel=1e-4)
    assert (cv.lam_min, cv.score) == (0.02, name)


def test_map_and_sample_use_the_lambda_that_cv_reports():
    model = br.Model("progression ~ .", DIABETES, prior=br.Gaussian(lam="cv-1se"), cv_seed=3)
    cv = model.cv()
    assert model.map().lam == cv.lam_1se == model.sample(200, seed=9).settings.prior.lam
    assert model.with_prior(br.Gaussian()).map().lam == cv.lam_min < cv.lam_1se


def test_the_best_l1_ratio_is_chosen_on_the_same_folds(study):
    model = br.Model("treated ~ .", study, prior=br.ElasticNet(l1_ratio=[0, 0.5, 1]))
    alone = {r: model.with_prior(br.ElasticNet(l1_ratio=r)).cv() for r in (0, 0.5, 1)}
    best, cv = min(alone, key=lambda r: alone[r].table["mean"].min()), model.cv()
    assert list(cv.ratios["lam"]) == [each.lam_min for each in alone.values()]
    assert cv.l1_ratio == best == model.map().settings.prior.l1_ratio
    assert "l1_ratio" in repr(cv)


@pytest.mark.parametrize("shape", [(60, 3), (30, 200)])
def test_a_default_grid_grows_while_its_end_is_best(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    model = br.Model.from_arrays(X, X[:, 0] - X[:, 1] + 1e-8 * X[::-1, 2], prior=br.Laplace())
    default, cv = model.path().lams, model.cv()
    assert cv.lam_min < default[-1] / 100 and "smaller one" in cv.notes[-1]
    given = model.cv(lams=cv.table["lam"])
    np.testing.assert_allclose(cv.table["mean"], given.table["mean"], rtol=1e-4, atol=1e-14)
    np.testing.assert_allclose(cv.path.coef, given.path.coef, atol=1e-7)


def test_repeats_average_the_curves_without_shrinking_the_standard_error():
    model = br.Model("progression ~ .", DIABETES, prior=br.Laplace())
    once, often = (model.cv(br.Folds(repeats=k), [1]).table.iloc[0] for k in (1, 16))
    assert often["mean"] != once["mean"] == pytest.approx(often["mean"], rel=0.02)
    assert 0.6 < often["se"] / once["se"] < 1.6


@pytest.mark.parametrize("columns", [5, 40])
def test_leave_one_out_ridge_equals_refits_that_lose_one_unit_of_weight(columns):
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((20, columns)), rng.random(20), 1 + np.arange(20) % 3
    options = {"standardize": False, "penalty_factors": np.arange(columns) / 2}
    options["prior"] = br.Gaussian(lam=0.01, loc=0.1)
    fits = (br.Model.from_arrays(X, y, weights=weights - e, **options).map() for e in np.eye(20))
    errors = np.array([y[i] - fit.predict(X)["mean"][i] for i, fit in enumerate(fits)])
    squares = np.repeat(errors**2, weights)
    table = br.Model.from_arrays(X, y, weights=weights, **options).cv("loo", [0.01]).table
    assert table["mean"][0] == pytest.approx(squares.mean())
    assert table["se"][0] == pytest.approx(squares.std(ddof=1) / len(squares) ** 0.5)


def test_leave_one_out_of_a_lasso_has_one_fold_for_each_row():
    model = br.Model("progression ~ .", DIABETES[:30], prior=br.Laplace())
    pd.testing.assert_frame_equal(model.cv("loo").table, model.cv(np.arange(30)).table)


@pytest.mark.parametrize("family", ["linear", "logistic", "robust"])
def test_partitions_give_the_cross_validation_of_the_table(family, monkeypatch):
    dask = pytest.importorskip("dask.dataframe")
    from bayesreg.formula.partitions import Partitions

    table = DIABETES.assign(fold=np.arange(442) // 150)
    table = table.assign(progression=table.progression > 140) if family == "logistic" else table
    passes, visit = [], Partitions.map
    monkeypatch.setattr(Partitions, "map", lambda *given: passes.append(1) or visit(*given))
    options, lams = {"family": family, "prior": br.Laplace(), "folds": "fold"}, [0.1, 0.07]
    ours = br.Model("progression ~ .", dask.from_pandas(table, npartitions=2), **options).cv(
        None, lams
    )
    expected = br.Model("progression ~ .", table, **options).cv(None, lams)
    pd.testing.assert_frame_equal(ours.table, expected.table, rtol=1e-5)
    np.testing.assert_allclose(ours.path.coef, expected.path.coef, rtol=1e-4, atol=1e-6)
    assert len(passes) <= {"linear": 1, "logistic": 20, "robust": 60}[family]


def test_a_fold_in_which_an_unpenalised_term_separates_is_refused():
    x = np.arange(40.0)
    y = np.r_[1, x[1:] > 20]
    model = br.Model.from_arrays(np.c_[x, np.sin(x)], y, penalty_factors=[0, 1])
    with pytest.raises(br.InputError, match=r"without one of the folds.*separation"):
        model.cv()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "auk"}, "Did you mean 'auc'"),
        ({"score": "rmse"}, "does not suit"),
        ({"score": "auc", "folds": 183}, "both classes in every fold"),
    ],
)
def test_cv_refuses_a_score_that_it_cannot_give(study, options, message):
    with pytest.raises(br.InputError, match=message):
        br.Model("treated ~ age", study).cv(lams=[1], **options)


def test_classes_that_the_predictors_give_away_still_get_a_lambda():
    rows = pd.DataFrame(
        {"place": np.repeat(["a", "b", "c"], [40, 50, 50]), "x": np.arange(140) % 2}
    )
    rows = rows.join(pd.get_dummies(rows.place, dtype=int)).assign(other=1 - rows.x)
    fit = br.Model("place ~ .", rows, "multinomial", br.Laplace()).map()
    assert (fit.predict(rows)["label"] == rows.place).all()
