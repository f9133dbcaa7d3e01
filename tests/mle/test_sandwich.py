import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import bayesreg as br


def clinics(rng, count=40, size=5):
    clinic = np.arange(count).repeat(size)
    table = pd.DataFrame({"id": clinic + 1000, "x": rng.normal(size=count * size), "t": clinic % 2})
    eta = 0.3 * table.x + 0.2 * table.t + 0.7 * rng.normal(size=count)[clinic]
    return table.assign(
        linear=rng.normal(eta, np.exp(table.x / 2)),
        logistic=rng.binomial(1, expit(eta)),
        poisson=rng.poisson(np.exp(eta)),
        gamma=rng.gamma(3, np.exp(eta)),
    )


TABLE = clinics(np.random.default_rng(0))
PEERS = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


@pytest.mark.parametrize("family", PEERS)
def test_errors_match_statsmodels(family):
    formula = f"{family} ~ x + t"
    model, peer = br.Model(formula, TABLE, family), smf.glm(formula, TABLE, family=PEERS[family])
    plain = peer.fit(cov_type="HC0", tol=1e-13).bse * np.sqrt(200 / 197)
    np.testing.assert_allclose(model.mle(se="robust").summary()["se"], plain, rtol=1e-6)
    theirs = peer.fit(cov_type="cluster", cov_kwds={"groups": TABLE.id}, use_t=True, tol=1e-13)
    ours = model.mle(cluster="id").summary()
    np.testing.assert_allclose(ours["se"], theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(ours[["lower", "upper"]], theirs.conf_int(), rtol=1e-5)


def test_least_squares_gives_hc1():
    theirs = smf.ols("linear ~ x + t", TABLE).fit(cov_type="HC1", use_t=True)
    ours = br.Model("linear ~ x + t", TABLE).mle(se="robust").summary()
    np.testing.assert_allclose(ours[["se", "p"]], np.c_[theirs.bse, theirs.pvalues], rtol=1e-8)


def test_clusters_follow_the_rows_that_are_kept():
    gaps = TABLE.assign(x=TABLE.x.mask(TABLE.index % 7 == 0)).sample(frac=1, random_state=1)
    clean = gaps.dropna()
    expected = br.Model("linear ~ x + t", clean).mle(cluster=clean.id.to_numpy()).summary()["se"]
    for cluster in ("id", gaps.id, gaps.id.astype(str).tolist()):
        found = br.Model("linear ~ x + t", gaps).mle(cluster=cluster)
        np.testing.assert_allclose(found.summary()["se"], expected)
    sparse = br.Model.from_arrays(scipy.sparse.csr_array(clean[["x", "t"]]), clean.linear)
    np.testing.assert_allclose(sparse.mle(cluster=clean.id).summary()["se"], expected)


@pytest.mark.parametrize("asked", [{"se": "robust"}, {"cluster": "id"}])
@pytest.mark.parametrize("family", ["linear", "poisson", "gamma"])
def test_frequencies_are_repeated_rows(family, asked):
    counts, formula = 1 + TABLE.index % 3, f"{family} ~ x + t"
    weighted = br.Model(formula, TABLE, family, weights=counts.to_numpy()).mle(**asked)
    repeated = br.Model(formula, TABLE.loc[TABLE.index.repeat(counts)], family).mle(**asked)
    np.testing.assert_allclose(weighted.summary()["se"], repeated.summary()["se"], rtol=1e-6)


def test_clustered_intervals_hold_the_truth_where_plain_ones_do_not():
    hits = []
    for seed in range(150):
        model = br.Model("linear ~ x + t", clinics(np.random.default_rng(seed), size=15))
        rows = [fit.summary().loc["t"] for fit in (model.mle(cluster="id"), model.mle())]
        hits.append([row.lower < 0.2 < row.upper for row in rows])
    clustered, plain = np.mean(hits, axis=0)
    assert clustered >= 0.9 > 0.8 > plain


def test_a_saved_fit_keeps_its_errors_and_no_label(tmp_path):
    named = TABLE.assign(id="patient" + TABLE.id.astype(str))
    fit = br.Model("logistic ~ x + t", named).mle(cluster="id")
    fit.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert "over 40 clusters" in str(loaded)
    assert b"patient" not in (tmp_path / "fit.nc").read_bytes()


def test_dropping_a_term_is_tested_with_the_same_errors():
    fit = br.Model("linear ~ x + t", TABLE).mle(cluster="id")
    np.testing.assert_allclose(fit.drop1().loc[["x", "t"], "p"], fit.summary()["p"][1:])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"se": "sandwich"}, "robust"),
        ({"cluster": "idd"}, "id"),
        ({"cluster": "id", "se": "model"}, "need the sandwich"),
        ({"cluster": [1, 2]}, "cluster"),
        ({"cluster": [1] * 200}, "cluster"),
        ({"cluster": [None] + [1, 2] * 99 + [1]}, "cluster"),
    ],
)
def test_bad_requests_are_refused(asked, message):
    with pytest.raises(br.InputError, match=message):
        br.Model("linear ~ x + t", TABLE).mle(**asked)
