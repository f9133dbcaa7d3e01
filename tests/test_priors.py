import numpy as np
import pytest

import bayesreg as br


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (br.Gaussian, {"lam": 1, "scale": 1}, "either lam or scale"),
        (br.Gaussian, {"scale": 0}, "scale"),
        (br.Gaussian, {"loc": np.nan}, "loc"),
        (br.Laplace, {"lam": -1}, "lam"),
        (br.Laplace, {"lam": "cv1se"}, "cv-1se"),
        (br.ElasticNet, {"l1_ratio": 1.5}, "l1_ratio"),
        (br.ElasticNet, {"l1_ratio": []}, "empty"),
        (br.Horseshoe, {"relevant": 3, "scale": 1}, "either relevant or scale"),
        (br.Horseshoe, {"slab": -1}, "slab"),
        (br.HalfNormal, {"scale": np.inf}, "scale"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(kind, arguments, message):
    with pytest.raises(br.InputError, match=message):
        kind(**arguments)


def test_the_horseshoes_global_scale_expects_as_many_unshrunk_slopes_as_are_relevant():
    slopes, information = 200, 150.0
    tau = br.Horseshoe(relevant=8).global_scale(slopes, information)[0].scale
    local = np.random.default_rng(0).standard_cauchy(1_000_000)
    kept = 1 - 1 / (1 + information * (tau * local) ** 2)
    assert slopes * kept.mean() == pytest.approx(8, rel=0.02)


def test_more_relevant_predictors_than_slopes_are_refused():
    model = br.Model(
        "progression ~ bmi + bp", br.datasets.diabetes(), prior=br.Horseshoe(relevant=2)
    )
    with pytest.raises(br.InputError, match="less than the 2 slopes"):
        model.sample()
