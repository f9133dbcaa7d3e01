import os
from dataclasses import replace
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from bayesreg.formula.from_formula import design_from_formula
from bayesreg.problem.spreads import spreads

CUTS = [0, 0, 5, 400, 400, 900, 2000]  # two partitions are empty, and one has only gaps


def simulated():
    rng, count = np.random.default_rng(0), CUTS[-1]
    table = pd.DataFrame({"x": rng.normal(size=count), "far": 1e6 + rng.normal(size=count)})
    table["site"] = rng.choice(["north", "south"], count)
    table.loc[1500:1600, "site"] = "east"
    table.loc[:4, ["x", "site"]] = np.nan, "abroad"
    eta = table.x.fillna(0) + (table.site == "east")
    return table.assign(
        y=eta + rng.normal(size=count),
        ill=np.where(eta + rng.logistic(size=count) > 0, "yes", "no"),
        visits=rng.poisson(np.exp(eta / 3)),
        w=rng.integers(0, 3, count),
        fold=rng.choice([*"abc"], count),
    )


TABLE = simulated()


def partitioned(table=TABLE):
    def part(k):
        return table.iloc[CUTS[k] : CUTS[k + 1]]

    return dd.from_map(part, range(len(CUTS) - 1), meta=table[:0], enforce_metadata=False)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ scale(x) * site + center(log(far))", {"weights": "w"}),
        ("ill ~ poly(x, 2, raw=True) + C(w, Sum) + offset(y)", {}),
        ("site ~ bs(x, knots=[0], lower_bound=-4, upper_bound=4)", {"family": "multinomial"}),
        ("cbind(visits, w) ~ I(site == 'east') + x", {}),
        ("I(far > 1e6) ~ x + C(np.round(y * 100))", {}),
    ],
)
def test_partitions_give_the_rows_of_the_whole_table(formula, options):
    parts, whole = (
        design_from_formula(formula, data, **options) for data in (partitioned(), TABLE)
    )
    assert parts.partitioned
    assert (parts.encoder.labels, parts.dropped) == (whole.encoder.labels, whole.dropped)
    assert parts.encoder.outcome == whole.encoder.outcome
    for name, values in vars(parts.rows.collect()).items():
        if values is not None or getattr(whole.rows, name) is not None:
            assert abs(values - getattr(whole.rows, name)).max() < 1e-12


def test_declared_orders_and_numbers_as_text_hold_across_partitions():
    table = TABLE.assign(
        site=pd.Categorical(TABLE.site, ["south", "abroad", "north", "east"]),
        ill=pd.Categorical(TABLE.ill.map({"no": "well", "yes": "ill"}), ["well", "ill"], True),
        far=TABLE.far.astype(str),
    )
    encoder = design_from_formula("ill ~ x + site + far", partitioned(table)).encoder
    assert encoder.columns == ("x", "site[T.north]", "site[T.east]", "far")
    assert encoder.outcome.classes == ("well", "ill")


def test_an_outcome_is_judged_by_all_partitions():
    late = partitioned(TABLE.assign(y=np.arange(len(TABLE)) // 700))
    assert design_from_formula("y ~ x", late).encoder.outcome.family.name == "linear"


@pytest.fixture(params=[("y", "linear"), ("ill", "logistic"), ("visits", "poisson")], ids=str)
def models(request):
    outcome, family = request.param
    options = {"family": family, "prior": br.Laplace(lam=0.005), "weights": "w", "folds": "fold"}
    return [br.Model(f"{outcome} ~ x + far + site", d, **options) for d in (partitioned(), TABLE)]


@pytest.mark.parametrize("method", ["mle", "map"])
def test_partitioned_estimates_equal_those_in_memory(models, method):
    parts, whole = (getattr(model, method)() for model in models)
    assert_allclose(parts.coef, whole.coef, rtol=1e-8, atol=1e-8)
    assert (parts.n, parts.deviance) == (whole.n, pytest.approx(whole.deviance, rel=1e-9))


def test_partitioned_cross_validation_equals_that_in_memory(models):
    parts, whole = (model.cv(lams=[0.1, 0.01]).table for model in models)
    pd.testing.assert_frame_equal(parts, whole, rtol=1e-6)


def test_the_partitioned_posterior_equals_that_in_memory(models):
    parts, whole = (model.sample(seed=k).draws["coef"] for k, model in enumerate(models))
    spread = whole.std(axis=(0, 1))
    assert_allclose((parts.mean(axis=(0, 1)) - whole.mean(axis=(0, 1))) / spread, 0, atol=0.15)
    assert_allclose(parts.std(axis=(0, 1)), spread, rtol=0.1)


def test_predictions_for_partitions_are_lazy_and_equal():
    fit = br.Model("ill ~ x + site", TABLE).mle()
    known = TABLE.replace("abroad", "north")
    lazy = fit.predict(partitioned(known))
    assert dask.is_dask_collection(lazy)
    pd.testing.assert_frame_equal(lazy.compute(), fit.predict(known), check_dtype=False)


@pytest.mark.parametrize(("formula", "passes"), [("y ~ x + far", 1), ("y ~ x + site", 2)])
def test_a_linear_posterior_reads_the_rows_once_or_twice(formula, passes):
    reads = []

    def counted(table, _):
        reads.append(len(table))
        return table

    # Dask would take an equal expression of an earlier test, with that test's list.
    frame = partitioned().map_partitions(counted, formula, meta=TABLE[:0])
    br.Model(formula, frame).sample(seed=1)
    assert reads.count(CUTS[-1] - CUTS[-2]) == passes


def test_the_weak_prior_has_the_spreads_of_all_partitions():
    rng, count = np.random.default_rng(0), 40_000
    table = pd.DataFrame({"time": np.arange(count), "y": rng.normal(size=count)})
    table["rare"] = 3.0 * (table.time == 33_333)
    table["wild"] = np.where(table.time == 7, 1e7, table.time / count)
    # The first partitions are many and short, and must not count for more than their rows.
    frame = dd.from_pandas(table, 1).repartition([*range(0, 900, 100), 20_000, count - 1])
    parts, whole = (br.Model("y ~ time + rare + wild", x).problem for x in (frame, table))
    found, expected = (spreads(x.design.rows, x.moments[0]) for x in (parts, whole))
    assert_allclose(expected, [count / 12**0.5, 1.5, 2.5], rtol=0.01)
    assert_allclose(found[:2], expected[:2])
    assert found[2] == pytest.approx(expected[2], rel=0.1)


def test_a_long_pass_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("bayesreg.machine.PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    design_from_formula("y ~ x", partitioned())
    assert "Reading partitions" in capsys.readouterr().err


def test_dealt_folds_are_balanced_and_the_same_in_every_pass():
    rows = design_from_formula("y ~ far", partitioned()).rows
    dealt, count = rows.with_folds(4, seed=1)
    folds = dealt.collect().fold
    assert_allclose(np.bincount(folds), [500] * count, atol=3)
    assert_array_equal(replace(dealt).collect().fold, folds)
    assert (rows.with_folds(4, seed=2)[0].collect().fold != folds).any()


def late(value, column):
    return TABLE.assign(**{column: TABLE[column].where(TABLE.index != 1999, value)})


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("y ~ poly(x, 2)", TABLE, {}, r"poly\(x, 2\) cannot be learned in partitions"),
        ("y ~ bs(x, df=5)", TABLE, {}, r"bs\(x, df=5\) cannot be learned"),
        ("y ~ scale(center(x)**2)", TABLE, {}, "cannot be learned"),
        ("y ~ C(scale(x) > 0)", TABLE, {}, "cannot be learned"),
        ("y ~ x", TABLE, {"weights": TABLE.w}, "name of a column"),
        ("y ~ x", late(np.inf, "x"), {}, "'x' is inf in row 1999"),
        ("y ~ site", late("North", "site"), {}, "letter case"),
        ("ill ~ x", late("maybe", "ill"), {}, "3 labels"),
        ("y ~ .", TABLE[["y"]].assign(v=TABLE.index.map("r{}".format)), {}, "looks like an ID"),
        ("y ~ x", TABLE.assign(x=np.nan), {}, "none of the 2,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_partitions_that_cannot_serve_are_refused(formula, table, options, message):
    with pytest.raises(br.InputError, match=message):
        design_from_formula(formula, partitioned(table), **options)


@pytest.mark.thorough
def test_losing_a_worker_in_mid_run_does_not_change_the_result(tmp_path):
    from distributed import Client, LocalCluster

    def fatal_once(marker, parent, table):
        if len(table) == 500 and os.getpid() != parent and marker.exists():
            marker.unlink()
            os._exit(1)
        return table

    marker = tmp_path / "armed"
    frame = partitioned().map_partitions(partial(fatal_once, marker, os.getpid()), meta=TABLE[:0])
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster),
    ):
        model = br.Model("ill ~ x + site", frame)
        marker.touch()
        fit = model.mle()
    assert not marker.exists(), "no worker was lost"
    assert_allclose(fit.coef, br.Model("ill ~ x + site", TABLE).mle().coef, rtol=1e-8)
