import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesreg import InputError
from bayesreg.data.from_arrays import design_from_arrays
from bayesreg.formula.from_formula import design_from_formula

X = np.arange(6.0)
EVENTS = np.array([0, 1, 1, 0, 1, 0])


@pytest.fixture(params=["formula", "arrays"])
def design(request):
    def build(y, **options):
        if request.param == "arrays":
            return design_from_arrays(X, y, **options)
        return design_from_formula("y ~ x", pd.DataFrame({"x": X}).assign(y=y), **options)

    return build


def labelled(negative, positive):
    return [positive if event else negative for event in EVENTS]


@pytest.mark.parametrize(
    ("y", "event"),
    [
        (EVENTS, 1),
        (EVENTS + 1.0, 2),
        (EVENTS == 1, True),
        (pd.array(EVENTS == 1, "boolean"), True),
        (pd.DataFrame({"y": EVENTS}), 1),
        (labelled("no", "yes"), "yes"),
        (labelled("Nein", "Ja"), "Ja"),
        (labelled("FALSE", "TRUE"), "TRUE"),
        (labelled("9", "10"), 10),
        (["no", "Yes", " yes", "NO", "YES ", "no"], "YES"),
        (pd.Categorical(labelled("well", "ill"), ["well", "ill", "dead"], ordered=True), "ill"),
        (pd.Categorical(labelled("no", "yes"), ["yes", "no"], ordered=True), "yes"),
        (pd.Categorical(labelled(1, 2), [2, 1]), 2),
    ],
)
def test_two_labels_with_a_natural_event_give_the_same_rows(design, y, event):
    built = design(y)
    outcome = built.encoder.outcome
    assert (outcome.family.name, repr(outcome.classes[1])) == ("logistic", repr(event))
    assert_array_equal(built.rows.y, EVENTS)
    assert_array_equal(built.encoder.encode_outcome(y), EVENTS)


@pytest.mark.parametrize(
    ("y", "event"),
    [(labelled("control", "case"), "case"), (labelled("yes", "no"), "No"), (1 - EVENTS, "0")],
)
def test_the_event_can_be_chosen(design, y, event):
    assert_array_equal(design(y, event=event).rows.y, EVENTS)


def test_other_numbers_are_linear_unless_a_family_is_named(design):
    counts = [0, 1, 2, 0, 5, 1]
    assert design(counts).encoder.outcome.family.name == "linear"
    assert design(counts, family="poisson").encoder.outcome.family.name == "poisson"
    assert_array_equal(design(EVENTS + 1, family="linear").rows.y, EVENTS + 1)
    assert design(EVENTS, family="binomial").encoder.outcome.family.name == "logistic"


@pytest.mark.parametrize("family", ["multinomial", "one-vs-all"])
def test_classes_are_numbered_in_sorted_order(design, family):
    built = design(["b", "d", "a", None, "c", "a"], family=family)
    assert built.encoder.outcome.classes == ("a", "b", "c", "d")
    assert (built.encoder.outcome.family.outputs, built.dropped) == (4, 1)
    assert_array_equal(built.rows.y, [1, 3, 0, 2, 0])


def test_successes_come_with_trials_or_with_failures():
    table = pd.DataFrame({"x": X, "s": [0, 1, 2, 0, 3, 1], "n": [2, 1, 5, 0, 4, np.nan]})
    for formula, trials in [("s ~ .", "n"), ("cbind(s, n - s) ~ .", None), ("s ~ x", table.n)]:
        built = design_from_formula(formula, table, trials=trials)
        assert (built.encoder.outcome.family.name, built.dropped) == ("binomial", 1)
        assert built.encoder.columns == ("x",)
        assert_array_equal([built.rows.y, built.rows.trials], [[0, 1, 2, 3], [2, 1, 5, 4]])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (labelled("control", "case"), {}, "event='case' or event='control'"),
        (labelled("control", "case"), {"event": "ill"}, "not a label"),
        (labelled("AA", "Aa"), {"event": "AA"}, "letter case"),
        (["no", "yes", "maybe"] * 2, {}, r"3 labels.*'maybe' \(2 rows\).*multinomial"),
        ([0, 1, 9, 0, 1, 0], {"family": "logistic"}, r"3 labels.*9 \(1 row\)"),
        ([0, 1, 9, 0, 1, 0], {"event": 1}, "3 labels"),
        (pd.Categorical([1, 2, 3] * 2), {}, "3 labels"),
        ([1] * 6, {}, r"one class only: 1 \(6 rows\)"),
        (["a"] * 6, {"family": "multinomial"}, "one class only"),
        (["a", "A", "b", "c", "b", "c"], {"family": "multinomial"}, "letter case"),
        (["1.5", "2", "3", "n/a?", "4", "5"], {}, r"'n/a\?' in row 3"),
        (labelled("no", "yes"), {"family": "linear"}, "must hold numbers"),
        (labelled(0, np.inf), {}, "is inf in rows 1, 2, 4"),
        ([0, 1, 2.5, 0, 1, 3], {"family": "poisson"}, "2.5 in row 2.*needs a count"),
        ([0, 1, -2, 0, 1, 3], {"family": "poisson"}, "-2 in row 2"),
        ([0, 1, 4, 0, 1, 3], {"trials": 3}, "4 in row 2.*0 to its trials"),
        (EVENTS, {"trials": 2.5}, "whole numbers"),
        (EVENTS, {"trials": 3, "family": "poisson"}, "has no trials"),
        (EVENTS, {"event": 1, "family": "linear"}, "no event class"),
        ([1, 2, 3] * 2, {"family": "multinomial", "offset": X}, "all classes"),
        (EVENTS, {"family": "logit"}, "Did you mean 'logistic'"),
    ],
)
def test_an_outcome_that_does_not_suit_the_family_is_refused(design, y, options, message):
    with pytest.raises(InputError, match=message):
        design(y, **options)
