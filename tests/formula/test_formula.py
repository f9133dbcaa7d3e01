import itertools

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayesreg import InputError
from bayesreg.formula.from_formula import design_from_formula


def crossed():
    cells = pd.DataFrame(itertools.product("pqr", "uv", "klm", range(4)), columns=[*"abc", "y"])
    rng = np.random.default_rng(0)
    return cells.assign(**{name: rng.uniform(1, 2, len(cells)) for name in "yxz"})


TABLE = crossed()

operands = st.sampled_from(["a", "b", "C(c, Sum)", "x", "log(z)", "poly(z, 2)"])
terms = st.lists(operands, min_size=1, max_size=3, unique=True).flatmap(
    lambda names: st.sampled_from([":", "*", "/"]).map(lambda sign: sign.join(names))
)


@settings(max_examples=60)
@given(st.lists(terms, min_size=1, max_size=3), st.sampled_from(["", "0 + "]))
def test_columns_and_names_are_those_of_formulaic(parts, start):
    right = start + " + ".join(parts)
    expected = formulaic.model_matrix(right, TABLE)
    design = design_from_formula(f"y ~ {right}", TABLE)
    assert design.encoder.names == tuple(expected.columns)
    assert_allclose(design.rows.X, expected[list(design.encoder.columns)], atol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "(a + b + x)**2 - a:b",
        "bs(x, df=5) + scale(z) + center(x) + standardize(z)",
        "bs(x, knots=[1.5], degree=2) + poly(z, 3, raw=True)",
        "cr(x, df=4, constraints='center') + cc(z, df=3, constraints='center')",
        "C(a, Treatment('q')) + C(c, contr.treatment(base='m'))",
        "C(a, Helmert) + C(c, contr.poly) + C(b, Diff)",
        "C(a, levels=['r', 'p', 'q']) + C(c, {'one': [1, 0, -1], 'two': [1, -2, 1]})",
        "I(x > 1.5) + I(x ** 2 / z) + np.maximum(x, z) + {x - z}",
    ],
)
def test_transforms_and_contrasts_give_the_numbers_of_formulaic(right):
    expected = formulaic.model_matrix(right, TABLE).to_numpy(float)[:, 1:]
    assert_allclose(design_from_formula(f"y ~ {right}", TABLE).rows.X, expected, atol=1e-12)


def test_titanic_formulas_have_readable_names(titanic_train):
    additive = "survived ~ age + sex + I(pclass==1) + I(pclass==2)"
    design = design_from_formula(additive, titanic_train)
    assert design.encoder.columns == ("age", "sex[T.male]", "I(pclass == 1)", "I(pclass == 2)")
    assert (len(design.rows), design.dropped) == (714, 177)
    encoder = design_from_formula(
        "survived ~ log(age) + C(pclass):sex + sibsp", titanic_train
    ).encoder
    assert {term: len(columns) for term, columns in encoder.terms.items()} == {
        "log(age)": 1,
        "sibsp": 1,
        "C(pclass):sex": 5,
    }
    assert set(encoder.variables) == {"age", "sibsp", "pclass", "sex"}
    assert encoder.levels == {"pclass": (1, 2, 3), "sex": ("female", "male")}


def test_an_interaction_knows_its_lower_terms_and_variables():
    encoder = design_from_formula("y ~ a * log(x) + b:a:log(x)", TABLE).encoder
    assert set(encoder.contains["b:a:log(x)"]) == {"a", "log(x)", "a:log(x)"}
    assert encoder.term_variables["a:log(x)"] == ("a", "x")


def test_the_dot_skips_the_outcome_and_columns_with_another_job():
    table = TABLE.assign(w=2, time=3.0, fold=1)
    formula = "log(y) ~ . - a - b - c + offset(log(time)) + offset(log(time))"
    design = design_from_formula(formula, table, weights="w", reserved=["fold"])
    assert design.encoder.columns == ("x", "z")
    assert_allclose(design.rows.y, np.log(table.y))
    assert_allclose(design.rows.offset, np.log(3))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ 1", ["Intercept"]),
        ("y ~ 0 + x", ["x"]),
        ("y ~ x - 1", ["x"]),
        ("y~-1+b", ["b[u]", "b[v]"]),
    ],
)
def test_the_intercept_can_stand_alone_or_be_left_out(formula, names):
    design = design_from_formula(formula, TABLE)
    assert list(design.encoder.names) == names
    assert design.rows.X.shape == (len(TABLE), len(design.encoder.columns))


NAMES = ["body mass", "a-b", "km/h", "Größe", "2nd", "class", "C", "sigma", "log", "µg", "m²", "in"]
NAMES += ["a:b", "x~(1", "it's", "_0", ".", "TRUE", "Sum", "Sepal.Length", "<b>$a$</b>", "1"]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works_in_backticks_and_through_the_dot(name):
    table = TABLE[["y", "x"]].rename(columns={"x": name})
    assert design_from_formula("y ~ .", table).encoder.columns == (name,)
    design = design_from_formula(f"y ~ `{name}` + log(`{name}`) + C(`{name}` > 1.5)", table)
    assert_allclose(design.rows.X, np.c_[TABLE.x, np.log(TABLE.x), TABLE.x > 1.5])
    assert design.encoder.variables == (name,)


def test_dotted_names_and_keywords_need_no_backticks():
    table = TABLE.rename(columns={"x": "Sepal.Length", "z": "lambda"})
    design = design_from_formula("y ~ log(Sepal.Length) + I(lambda^2 + 1)", table)
    assert_allclose(design.rows.X, np.c_[np.log(TABLE.x), TABLE.z**2 + 1])


def test_truth_values_count_and_whole_numbers_do_not_overflow():
    table = {"y": [1.0, 2, 4], "n": np.array([100, 120, 1], "int8"), "site": ["a)", "b", "c"]}
    formula = "y ~ I((n > 1) + (n > 100)) + I(n**10) + I(site in ['a)', 'c'] and not n == 1)"
    assert_array_equal(
        design_from_formula(formula, table).rows.X.T, [[1, 2, 0], [1e20, 120.0**10, 1], [1, 0, 0]]
    )


def test_own_functions_give_bases_and_cannot_change_the_data():
    def bumps(x, width):
        x -= 1
        return np.exp(-(((x.to_numpy()[:, None] - [0, 1]) / width) ** 2))

    table = TABLE.copy()
    design = design_from_formula("y ~ bumps(x, width=2) + x", table, functions={"bumps": bumps})
    assert design.encoder.columns == ("bumps(x, width=2)[1]", "bumps(x, width=2)[2]", "x")
    assert_allclose(design.rows.X, np.c_[bumps(TABLE.x.copy(), 2), TABLE.x])
    pd.testing.assert_frame_equal(table, TABLE)


def test_a_function_that_borrows_from_other_rows_is_refused():
    with pytest.raises(InputError, match="when the other rows change"):
        design_from_formula("y ~ own(x)", TABLE, functions={"own": lambda x: x - x.mean()})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ xx", "unknown column 'xx'. Did you mean 'x'"),
        ("y ~ . - zz", "unknown column 'zz'"),
        ("y ~ log(TABLE)", "unknown column 'TABLE'"),
        ("y ~ lgo(x)", "unknown function 'lgo'. Did you mean 'log'"),
        ("y ~ I(x - np.mean(x))", "unknown function 'np.mean'"),
        ("y ~ factor(a)", r"write C\(x\)"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ x + x^3", r"I\(x\*\*3\)"),
        ("y ~ x*x", r"I\(x\*\*2\)"),
        ("y ~ 2*x", "constant 2"),
        ("y ~ x | a", "group-level"),
        ("x + z", "needs one outcome"),
        ("y + x ~ z", "needs one outcome"),
        ("y ~ x +", "cannot read the formula"),
        ("y ~ body mass", "backticks"),
        ("y ~ y + x", "own predictors"),
        ("y ~ 0", "no intercept and no predictor"),
        ("y ~ I(x[0])", "more than a formula may hold"),
        ("y ~ I(a == 1)", "compares text with a number"),
        ("y ~ I(x > 1 & z < 2)", "brackets"),
        ("y ~ log(a)", r"cannot work out log\(a\)"),
        ("y ~ I(poly(x, 1) * z)", "several columns"),
        ("y ~ poly(x, z)", "one column"),
        ("y ~ poly(x > 1.5, 2)", "distinct values"),
        ("y ~ bs(x, knots=[7])", "within the range"),
        ("y ~ C(a, Treatment('s'))", "Choose from: p, q, r"),
        ("y ~ C(a, Summ)", "Did you mean 'Sum'"),
        ("y ~ C(a, 'q')", r"Treatment\('q'\)"),
        ("y ~ C(a, levels=['p', 'q'])", "does not list the level 'r'"),
        ("y ~ C(a, [[1], [2]])", "do not fit its 3 levels"),
        ("y ~ x:offset(z)", "cannot stand there"),
    ],
)
def test_a_mistaken_formula_is_refused_with_its_remedy(formula, message):
    with pytest.raises(InputError, match=message):
        design_from_formula(formula, TABLE)


def test_whole_weights_teach_a_transform_what_repeated_rows_do():
    weights = np.arange(len(TABLE)) % 4
    formula = "y ~ poly(x, 2) + bs(z, df=5) + scale(z)"
    repeated = design_from_formula(formula, TABLE.loc[TABLE.index.repeat(weights)])
    weighted = design_from_formula(formula, TABLE, weights=weights)
    assert_allclose(np.repeat(weighted.rows.X, weights[weights > 0], axis=0), repeated.rows.X)


def test_a_fold_relearns_its_transforms_and_keeps_the_columns():
    formula, train = "y ~ poly(x, 2) + bs(z, df=4) + scale(x):b", (TABLE.x < 1.7).to_numpy()
    design, alone = design_from_formula(formula, TABLE), design_from_formula(formula, TABLE[train])
    inner, rest = design.split(train)
    assert design.learns_transforms
    assert_allclose(inner.rows.X, alone.rows.X)
    assert_allclose(rest.X, alone.encoder.encode(TABLE[~train]).block.X)
    assert_allclose(design.encoder.encode(TABLE).block.X, design.rows.X)
    assert not design_from_formula("scale(y) ~ poly(x, 2, raw=True)", TABLE).learns_transforms


def test_a_fold_without_a_level_or_without_spread_keeps_finite_columns():
    train = (TABLE.a == "p").to_numpy()
    inner, rest = design_from_formula("y ~ a + scale(a == 'p')", TABLE).split(train)
    assert_array_equal(inner.rows.X, np.zeros((train.sum(), 3)))
    assert np.isfinite(rest.X).all()
