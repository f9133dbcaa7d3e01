import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.evaluate.refits import refits, single_observations, whole_folds

ROWS = {"x": [0.0, 1, 2, 3, 4], "y": [1.0, 0, 3, 2, 5], "w": [1, 3, 1, 2, 1]}


def training_weights(problem, splits):
    found = refits(problem, splits, lambda training, _: training.design.rows.weights.tolist())
    return [(rows.tolist(), weights) for rows, weights in found]


def test_a_frequency_loses_one_unit_but_a_fold_goes_whole():
    problem = br.Model("y ~ x", ROWS, weights="w").problem
    singly = training_weights(problem, single_observations(problem, np.array([[0], [1]])))
    assert singly == [([0], [3, 1, 2, 1]), ([1], [1, 2, 1, 2, 1])]
    whole = training_weights(problem, whole_folds(np.array([0, 0, 1, 1, 1])))
    assert whole == [([0, 1], [1, 2, 1]), ([2, 3, 4], [1, 3])]


def test_a_sampled_row_goes_whole():
    problem = br.Model("y ~ x", ROWS, weights=br.SamplingWeights("w")).problem
    [(_, weights)] = training_weights(problem, single_observations(problem, np.array([[1]])))
    assert len(weights) == 4


@pytest.mark.parametrize("method", ["mle", "map", "best_subset", "unit_weights"])
def test_a_loaded_fit_is_refitted_as_the_original_is(method, table_of, model_of, tmp_path):
    model = model_of("linear", table_of("linear", 30), prior=br.Laplace(), folds=3)
    fit = getattr(model, method)()
    fit.save(tmp_path / "fit.nc", rows=True)
    ours, loaded = (br.benchmark({"": f}).scores for f in (fit, br.load(tmp_path / "fit.nc")))
    assert_allclose(loaded, ours)


def test_a_recipe_holds_plain_values(model_of):
    recipe = model_of("linear").best_subset(max_size=np.int64(2)).recipe
    assert json.loads(json.dumps(recipe.options)) == {"criterion": "bic", "max_size": 2}
