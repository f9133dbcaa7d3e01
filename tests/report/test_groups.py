import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesreg as br

FORMULA = "y ~ t + month + (1 | id)"


def visits(seed=0, family="linear", patients=60, each=5, slope_sd=0.0):
    rng, patient = np.random.default_rng(seed), np.arange(patients).repeat(each)
    table = pd.DataFrame({"t": patient % 2, "month": np.tile(np.arange(each) - 2.0, patients)})
    own = rng.normal(size=(2, patients))[:, patient]
    eta = 0.5 * table.t + own[0] + (slope_sd * own[1] - 0.2) * table.month
    y = {
        "linear": rng.normal(eta),
        "logistic": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    return table.assign(y=y, id=[f"SECRET{k}" for k in patient])


@pytest.mark.parametrize("verb", ["mle", "sample"])
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_a_true_model_gets_a_clean_verdict(family, verb):
    model = br.Model(FORMULA, visits(family=family), family)
    fit = model.mle() if verb == "mle" else model.sample(seed=1)
    assert fit.diagnostics().concerns == []


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_a_slope_that_differs_between_groups_is_named(family):
    table = visits(family=family, patients=150, slope_sd=0.5)
    check = br.Model(FORMULA, table, family).mle().diagnostics().checks["slopes"]
    assert (check.status, check.advice) == ("caution", "Let it vary, as in (1 + month | id).")
    mended = br.Model("y ~ t + month + (1 + month | id)", table, family).mle()
    assert mended.diagnostics().checks["slopes"].status == "ok"


def test_a_remote_group_is_found_and_not_named():
    table = visits()
    table.loc[table.id == "SECRET7", "y"] += 12
    found = br.Model(FORMULA, table).mle().diagnostics()
    assert "far from all others" in found.checks["groups"].finding
    assert "SECRET" not in str(found)


def test_few_groups_send_an_estimate_to_the_posterior():
    model = br.Model(FORMULA, visits(patients=8))
    assert model.mle().diagnostics().checks["groups"].advice == "Use sample()."
    assert model.sample(seed=1).diagnostics().checks["groups"].status == "ok"


def test_the_caterpillar_sorts_the_effects_and_labels_them_only_on_request():
    fit = br.Model("y ~ t + month + (1 + month | id)", visits(patients=30, slope_sd=0.5)).mle()
    effects = fit.group_effects()["estimate"].unstack()
    for ax, column in zip(fit.plot_groups().axes, ["Intercept", "month"], strict=True):
        np.testing.assert_allclose(ax.lines[1].get_xdata()[::-1], np.sort(effects[column]))
        assert ax.get_yticklabels() == []
    top = fit.plot_groups(labels=True).axes[0].get_yticklabels()[0].get_text()
    assert top == effects["Intercept"].idxmax()
    plt.close("all")


def test_a_band_is_that_of_a_new_group():
    fit = br.Model(FORMULA, visits()).mle()
    band = fit.plot_band("month", at={"t": 0}).axes[0].collections[0]
    lowest = band.get_paths()[0].vertices[:, 1].min()
    plt.close("all")
    new = fit.predictive({"t": [0], "month": [2]}, groups="new")
    assert lowest == pytest.approx(new.interval()[0].item())


@pytest.mark.parametrize("verb", ["mle", "sample"])
def test_reports_show_the_sds_and_no_label(verb, tmp_path):
    table = visits()
    whole = getattr(br.Model("y ~ t + s(month, k=4) + (1 | id)", table), verb)()
    whole.save(tmp_path / "bare.nc")
    for fit in (whole, br.load(tmp_path / "bare.nc"), br.load(tmp_path / "bare.nc", table)):
        page = fit.report(tmp_path / "fit.html").read_text("utf-8") + str(fit)
        assert "sd(Intercept | id)" in page
        assert "SECRET" not in page
