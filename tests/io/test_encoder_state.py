import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bayesreg as br
from bayesreg.data.from_arrays import design_from_arrays
from bayesreg.formula.from_formula import design_from_formula
from bayesreg.io.saved.encoder_state import from_state, to_state

TABLE = br.datasets.titanic().dropna()[:150].assign(alone=lambda t: t.sibsp == 0)
TABLE = TABLE.assign(
    rank=TABLE.embarked.astype("category").cat.reorder_categories([*"SQC"], ordered=True)
)


def saved(encoder):
    return json.loads(json.dumps(to_state(encoder), allow_nan=False))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("survived ~ scale(age) * sex + poly(fare, 3) + bs(age, df=5)", {"event": 0}),
        (
            "log(age) ~ C(pclass, Sum):sex + C(alone) + C(sibsp / 2)",
            {"family": br.families.Robust(3)},
        ),
        (
            "embarked ~ cr(age, df=3) + cc(fare, df=3) + alone / ns(age, df=2) + bs(parch, 4)",
            {"family": "multinomial"},
        ),
        ("cbind(sibsp, 2) ~ rank + I(rank > 'S') + offset(age / 100)", {"weights": "pclass"}),
    ],
)
def test_a_restored_encoder_gives_identical_rows(formula, options):
    encoder = design_from_formula(formula, TABLE, **options).encoder
    restored = from_state(saved(encoder))
    assert (restored.labels, restored.terms) == (encoder.labels, encoder.terms)
    assert repr((restored.outcome, restored.levels)) == repr((encoder.outcome, encoder.levels))
    new = TABLE[5:25].astype({"rank": str})
    before, after = (vars(e.encode(new, outcome=True).block) for e in (encoder, restored))
    for name, values in before.items():
        assert_array_equal(after[name], values)
    assert saved(restored) == saved(encoder)


def test_a_restored_array_encoder_still_matches_by_name():
    encoder = design_from_arrays(TABLE[["age", "fare"]], TABLE.alone, offset=TABLE.sibsp).encoder
    restored = from_state(saved(encoder))
    assert repr(restored.outcome.classes) == "(False, True)"
    assert_array_equal(
        restored.encode(TABLE.iloc[:, ::-1], offset=0).block.X, TABLE[["age", "fare"]]
    )


def test_the_state_holds_no_rows():
    table = TABLE.assign(name=[f"person {k}" for k in range(len(TABLE))])
    formula = "survived ~ poly(age, 2) + I(name == 'nobody')"
    text = json.dumps(saved(design_from_formula(formula, table).encoder))
    assert "person" not in text
    assert len(text) < 1000


def test_own_functions_must_be_handed_over_even_under_a_known_name():
    functions = {"log": np.log10}
    state = saved(design_from_formula("survived ~ log(age)", TABLE, functions=functions).encoder)
    with pytest.raises(br.InputError, match=r"functions=\{'log'"):
        from_state(state)
    assert_array_equal(from_state(state, functions).encode({"age": 100}).block.X, [[2]])


def with_code(code):
    state = saved(design_from_arrays(TABLE.age, TABLE.fare).encoder)
    formula = PLAIN["formula"] | {"terms": [[{"code": code}]]}
    return state | {"columns": [code], "formula": formula}


PLAIN = saved(design_from_formula("fare ~ log(age)", TABLE).encoder)
PAYLOADS = [
    "print('ran')",
    "__import__('builtins').print('ran')",
    "I(age).__class__",
    "np.info(age)",
    "np.log.__class__(age)",
    "(lambda: print('ran'))()",
    "I([print('ran') for _ in age])",
    "I(f\"{print('ran')}\")",
    "I((x := age))",
    "log(*[age])",
    "log(**{'x': age})",
    "scale(age, _state=1)",
    "C(age, print('ran'))",
    "eval('1')",
    "ｐrint('ran')",  # noqa: RUF001
]


def test_a_known_transform_loads_from_its_text():
    assert_array_equal(from_state(with_code("sqrt(age)")).encode({"age": 9}).block.X, [[3]])


@pytest.mark.parametrize("code", PAYLOADS)
def test_other_code_is_refused_on_loading(code, capsys):
    with pytest.raises(br.InputError):
        from_state(with_code(code))
    assert not capsys.readouterr().out


atoms = st.sampled_from(
    ["age", "sex", "`age`", "9", "1e400", "'a'", "None", "np", "[1]", *PAYLOADS]
)
FORMS = ["{} ** {}", "{} * {}", "{} in {}", "{} < {}", "{}.{}", "{}[{}]", "{}({})", "[{}, {}]"]
FORMS += [f"{name}({{}}, {{}})" for name in ("np.add", "np.round", "poly", "bs", "C", "log")]
code = st.recursive(
    atoms, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=4
)


@settings(max_examples=300)
@given(code | st.text("age()`'\"\\.,_0 ^~:{}", max_size=12))
def test_any_code_is_read_or_refused_and_has_no_effect(text):
    ran, table = [], TABLE[:20].copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("builtins.print", lambda *words, **_: ran.append(words))
        with suppress(br.InputError):
            from_state(with_code(text)).encode(table)
        for formula in (f"fare ~ {text}", f"fare ~ I({text})", f"{text} ~ age"):
            with suppress(br.InputError):
                design_from_formula(formula, table)
    assert not ran
    assert table.equals(TABLE[:20])


RICH = json.dumps(
    saved(design_from_formula("survived ~ poly(age, 2) * rank + bs(fare, 4)", TABLE).encoder)
)
junk = st.sampled_from([None, True, -1, 1e300, "x", "", [], [[]], {}, {"code": "1"}, ["x", "x"]])


@settings(max_examples=200)
@given(st.data(), junk)
def test_a_damaged_state_is_refused_or_still_gives_finite_rows(data, value):
    state = holder = json.loads(RICH)
    while True:
        key = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
        if not (
            holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 3))
        ):
            break
        holder = holder[key]
    holder[key] = value
    try:
        X = from_state(state).encode(TABLE[:5], outcome=True).block.X
    except br.InputError:
        return
    assert np.isfinite(X).all()
