import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import bayesreg as br
from bayesreg.evaluate.folds import fold_labels
from bayesreg.evaluate.formula_folds import FormulaFolds
from bayesreg.formula.from_formula import design_from_formula

ROW = np.arange(96)
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=96),
        "x": RNG.uniform(1, 2, 96),
        "f": np.array(list("abc"))[ROW % 3],
        "g": ROW // 16,
        "h": np.array(["u", "v"])[ROW // 8 % 2],
    }
)
MORE = DATA.assign(row=ROW, one=1, arm=ROW // 48, pair=ROW // 2, twin=9 - DATA.g, ill=ROW % 2)
ONE = np.ones(96)


def codes(encoder, **columns):
    return encoder.encode(columns).block.groups.T.tolist()


def encoder_of(ids):
    data = {"y": np.arange(2.0 * len(ids)), "g": pd.Series([*ids, *ids])}
    return design_from_formula("y ~ (1 | g)", data).encoder


@pytest.mark.parametrize(
    ("text", "terms", "Z"),
    [
        ("(1 | g)", ["g: Intercept"], [ONE]),
        ("(1 + x | g)", ["g: Intercept x"], [ONE, DATA.x]),
        ("(x|g)", ["g: Intercept x"], [ONE, DATA.x]),
        ("(0 + x | g) + (1 | h)", ["g: x", "h: Intercept"], [DATA.x, ONE]),
        ("(x - 1 | C(g))", ["g: x"], [DATA.x]),
        ("(x || g)", ["g: Intercept", "g: x"], [ONE, DATA.x]),
        ("(1 | g/h)", ["g: Intercept", "g:h: Intercept"], [ONE, ONE]),
        ("(0 + log(x) | g:h)", ["g:h: log(x)"], [np.log(DATA.x)]),
        ("(f | g)", ["g: Intercept f[T.b] f[T.c]"], [ONE, DATA.f == "b", DATA.f == "c"]),
        ("(0 + f || g)", ["g: f[a]", "g: f[b]", "g: f[c]"], [DATA.f == k for k in "abc"]),
        (
            "(I((x > 1.5) | (x < 0)) | g)",
            ["g: Intercept I((x > 1.5) | (x < 0))"],
            [ONE, DATA.x > 1.5],
        ),
    ],
)
def test_bars_give_their_terms_columns_and_groups(text, terms, Z):
    design = design_from_formula(f"y ~ x + {text}", DATA)
    encoder = design.encoder
    assert encoder.names == ("Intercept", "x")
    assert [f"{term.name}: {' '.join(term.columns)}" for term in encoder.groups] == terms
    for block in (design.rows, encoder.encode(DATA).block):
        np.testing.assert_allclose(block.Z, np.column_stack(Z))
        for term, own in zip(encoder.groups, block.groups.T, strict=True):
            assert own.tolist() == DATA.groupby(list(term.by)).ngroup().tolist()
    assert encoder.encode(DATA[:0]).block.Z.shape == (0, len(Z))


def test_the_dot_leaves_out_groups_and_smoothed_columns():
    encoder = design_from_formula("y ~ . + s(x) + (1 | g/h)", DATA).encoder
    assert encoder.columns == ("f[T.b]", "f[T.c]", "s(x)")
    assert (encoder.variables, encoder.group_variables) == (("f", "x"), ("g", "h"))


def test_a_row_without_a_group_is_dropped_in_training_and_new_in_prediction():
    design = design_from_formula("y ~ (1 | g/h)", DATA.assign(g=DATA.g.where(ROW > 2)))
    assert (design.dropped, len(design.rows), design.encoder.groups[0].count) == (3, 93, 6)
    new = {"g": ["1", 1.0, 77, None, "77", None, 1], "h": ["v", "w", "u", "u", "u", "u", "w"]}
    assert codes(design.encoder, **new) == [[1, 1, -1, -2, -1, -3, 1], [3, -1, -2, -3, -2, -4, -1]]
    rows = design.encoder.encode({"g": [2, 2]})
    assert (rows.ungrouped, rows.block.groups.T.tolist()) == (("h",), [[2, 2], [-1, -2]])


def test_ids_stay_exact():
    large = encoder_of([2**53, 2**53 + 2])
    assert codes(large, g=[2**53 + 1, 2**53 + 2]) == codes(large, g=[str(2**53 + 1), 2**53 + 2])
    assert codes(large, g=[2**53 + 1, 2**53 + 2]) == [[-1, 1]]
    padded = encoder_of(["007", "7", "08", "ab", "AB"])
    labels = padded.groups[0].labels
    assert [labels[k] for k in codes(padded, g=[7, 8])[0]] == ["7", "08"]
    assert [labels[k] for k in codes(padded, g=["007", " AB "])[0]] == ["007", "AB"]
    days = pd.to_datetime(["2020-01-01", "2020-01-02"])
    assert codes(encoder_of(days), g=days[::-1]) == [[1, 0]]
    with pytest.raises(br.InputError, match="too large to be exact"):
        encoder_of([2.0**53, 2.0**54])


@pytest.mark.parametrize(
    "ids", [("007", "7", "12"), ("1.1", "1.10", "2"), (str(10**17 + 1), str(10**17), "5")]
)
def test_ids_from_files_find_their_group_alone_too(ids, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("y,g\n" + "".join(f"{k},{g}\n" for k, g in enumerate([*ids, *ids, ""])))
    design = design_from_formula("y ~ (1 | g)", br.read_table(file))
    assert design.encoder.groups[0].count == 3
    for label, code in zip(ids, design.rows.groups[:3, 0], strict=True):
        file.write_text(f"y,g\n1,{label}\n")
        assert design.encoder.encode(br.read_table(file)).block.groups[0, 0] == code


@settings(max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(3, 8), st.sampled_from("uvw")), min_size=1, max_size=12))
def test_new_rows_share_a_code_just_if_they_share_a_group(pairs):
    encoder = design_from_formula("y ~ (1 | g:h)", DATA).encoder
    [found] = codes(encoder, g=[g for g, _ in pairs], h=[h for _, h in pairs])
    labels = encoder.groups[0].labels
    assert len(set(found)) == len(set(pairs)) == len(set(zip(found, pairs, strict=True)))
    for code, pair in zip(found, pairs, strict=True):
        assert code == labels.index(pair) if pair in labels else code < 0


def test_a_split_learns_the_slopes_and_smooths_from_its_own_rows():
    formula, train = "y ~ s(x) + (scale(x) | g)", (DATA.x < 1.7).to_numpy()
    inner, rest = design_from_formula(formula, DATA).split(train)
    alone = design_from_formula(formula, DATA[train])
    np.testing.assert_allclose(inner.rows.Z, alone.rows.Z)
    np.testing.assert_allclose(rest.Z, alone.encoder.encode(DATA[~train]).block.Z)
    few = design_from_formula("y ~ s(g)", DATA).split(ROW < 48)[0].rows.Z
    assert (few != 0).any(axis=0).tolist() == [True, False, False, False]


def test_a_wide_factor_beside_groups_is_dense():
    data = {"y": np.arange(1200.0), "f": np.arange(1200) // 2, "g": np.arange(1200) % 7}
    assert isinstance(design_from_formula("y ~ C(f) + (1 | g)", data).rows.X, np.ndarray)


def test_a_smooth_is_orthogonal_to_the_line_and_free_of_units():
    weights = 1 + ROW % 3
    block = design_from_formula("y ~ s(x, k=7)", DATA, weights=weights).rows
    np.testing.assert_allclose(np.c_[weights, weights * DATA.x].T @ block.Z, 0, atol=1e-9)
    assert np.average((block.Z**2).sum(axis=1), weights=weights) == pytest.approx(1)
    moved = design_from_formula("y ~ s(x, k=7)", DATA.assign(x=1e9 + 1e6 * DATA.x), weights=weights)
    assert block.Z.shape == (96, 5)
    np.testing.assert_allclose(moved.rows.Z, block.Z, atol=1e-8)


def test_reml_on_the_smooths_columns_gives_the_curve_of_mgcv():
    i = np.arange(80)
    x = (i * 37 % 80 / 79) ** 2 * 5
    y = np.sin(2 * x) + 0.4 * np.sin(i**2)
    design = design_from_formula("y ~ s(x)", {"y": y, "x": x})
    columns = np.c_[np.ones(80), design.rows.X, design.rows.Z]

    def precision(log_lam):
        return columns.T @ columns + np.diag([0, 0] + [np.exp(log_lam)] * 8)

    def criterion(log_lam):
        squares = y @ y - y @ columns @ np.linalg.solve(precision(log_lam), columns.T @ y)
        return 78 * np.log(squares) + np.linalg.slogdet(precision(log_lam))[1] - 8 * log_lam

    coef = np.linalg.solve(precision(minimize_scalar(criterion, (-8, 0)).x), columns.T @ y)
    new = design.encoder.encode({"x": [-1, 0.3, 1, 2.5, 4, 6]}).block
    # gam(y ~ s(x, bs = "cr"), method = "REML") in mgcv 1.9-3; the ends are extrapolated.
    mgcv = [-1.42335669, 0.48751040, 0.90315831, -0.82739221, 1.01659322, -3.13334067]
    np.testing.assert_allclose(np.c_[np.ones(6), new.X, new.Z] @ coef, mgcv, atol=1e-4)


def test_a_function_of_the_users_may_still_be_called_s():
    assert design_from_formula("y ~ s(x):f", DATA, functions={"s": np.sin}).encoder.groups == ()


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x:(1 | g)", {}, "brackets of its own"),
        ("y ~ x - (1 | g)", {}, "brackets of its own"),
        ("y ~ (1 | g | h)", {}, "brackets of its own"),
        ("y ~ (0 | g)", {}, "nothing varies"),
        ("y ~ (1 | log(g))", {}, "must be columns"),
        ("y ~ (1 | gg)", {}, "gg"),
        ("y ~ (1 | y)", {}, "cannot also be the groups"),
        ("y ~ (y | g)", {}, "its own predictors"),
        ("y ~ (1 | one)", {}, "only one group"),
        ("y ~ (1 | row)", {}, "has one row"),
        ("y ~ (1 | row)", {"family": "robust"}, "has one row"),
        ("ill ~ (1 | row)", {}, "has one row"),
        ("y ~ (x | pair)", {}, "96 effects for 96 rows"),
        ("y ~ (arm | g)", {}, "arm never varies within a group of g"),
        ("y ~ (arm || g)", {}, "arm never varies"),
        ("y ~ (0 + twin | g)", {}, "twin never varies"),
        ("y ~ (C(one) | g)", {}, "one level"),
        ("y ~ (1 | g) + (x | g)", {}, r"twice.*\(0 \+ x \| g\)"),
        ("y ~ (1 | g) + (1 | twin)", {}, "the same groups"),
        ("f ~ (1 | g)", {"family": "multinomial"}, "one linear predictor"),
        ("y ~ (1 | g)", {"weights": "x"}, "sampling weights"),
        ("y ~ x + s(x)", {}, "straight line"),
        ("y ~ s(x):f", {}, "term of its own"),
        ("y ~ (s(x) | g)", {}, "term of its own"),
        ("y ~ s(ill)", {}, "3 distinct"),
        ("y ~ s(x, k=2)", {}, "k must"),
        ("y ~ s(f)", {}, "needs numbers"),
        ("y ~ x", {"group_priors": {"g": br.HalfNormal(1)}}, "needs a term"),
        ("y ~ (1 | g)", {"group_priors": {"corr(g)": br.LKJ(2)}}, "name in group_priors"),
        ("y ~ (x | g)", {"group_priors": {"g": br.LKJ(2)}}, "HalfNormal"),
        ("y ~ (x | g)", {"group_priors": br.HalfNormal(1)}, "must be a dict"),
    ],
)
def test_what_cannot_work_is_refused(formula, options, cause):
    with pytest.raises(br.InputError, match=cause):
        br.Model(formula, MORE, **options)


@pytest.mark.parametrize("formula", ["y ~ (1 | g)", "y ~ s(x)"])
def test_dask_is_refused_by_name(formula):
    with pytest.raises(br.InputError, match="Dask"):
        br.Model(formula, dd.from_pandas(DATA, 2))


def test_lone_rows_and_indicators_are_served_where_they_can_be_told_apart():
    assert br.Model("g ~ (1 | row)", MORE, "poisson").problem.design.encoder.groups
    assert br.Model("y ~ (1 | row)", MORE, sigma=1).problem.design.encoder.groups
    assert br.Model("y ~ (0 + arm | g)", MORE).problem.design.encoder.groups


@pytest.mark.parametrize(
    ("bars", "factor"),
    [("(1 | f) + (1 | g)", "g"), ("(1 | pair) + (1 | g) + (1 | arm)", "g"), ("(1 | h/g)", "h:g")],
)
def test_a_count_of_folds_holds_out_whole_groups(bars, factor):
    problem = br.Model(f"y ~ s(x) + {bars}", MORE, folds=3).problem
    assert problem.folds.factor == problem.split(ROW > 9)[0].folds.factor == factor
    folds = MORE.assign(fold=fold_labels(problem)[0])
    assert folds.fold.nunique() == 3
    assert (folds.groupby(factor.split(":")).fold.nunique() == 1).all()


def test_other_folds_are_taken_as_given():
    assert br.Model("y ~ s(x)", DATA).problem.folds == 10
    plan = br.Model("y ~ (1 | g)", DATA, folds=br.Folds(4)).problem.folds
    assert not isinstance(plan, FormulaFolds) and plan.groups is None


def test_the_prior_of_one_sd_outranks_that_of_its_factor():
    given = {"sd(x | g)": br.HalfCauchy(2), "g": br.HalfNormal(1), "corr(g)": br.LKJ(3)}
    settings = br.Model("y ~ (x | g)", DATA, group_priors=given).problem.settings
    assert dict(settings.group_priors) == {"sd(Intercept | g)": given.pop("g"), **given}


def test_a_focus_finds_its_confounders_beside_groups():
    data = DATA.assign(dose=DATA.x + RNG.normal(0, 0.1, 96))
    model = br.Model("y ~ dose + x + f + (1 | g)", data, focus="dose")
    assert model.problem.settings.confounders == (1,)
