import matplotlib.pyplot as plt
import pytest

import bayesreg as br
from tests.report.simulated import healthy


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def awkward():
    """A logistic posterior whose names are markup, mathematics, Chinese and a hidden label."""
    names = {"x0": "$a$", "x1": "<img src=x onerror=alert(1)>", "x2": "年齢", "y": "</title><b>y"}
    data = healthy("logistic").rename(columns=names)
    data["group"] = ["_low", r"$\frac$"] * 100
    return br.Model("`</title><b>y` ~ .", data).sample(seed=1)


@pytest.fixture(scope="session")
def awkward_report(awkward, tmp_path_factory):
    return awkward.report(tmp_path_factory.mktemp("report") / "awkward.html")
