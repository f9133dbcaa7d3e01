"""Priors, as plain frozen data. A new prior is one file here and one entry in `PRIORS`."""

from bayesreg.priors.elastic_net import ElasticNet
from bayesreg.priors.flat import Flat
from bayesreg.priors.gaussian import Gaussian
from bayesreg.priors.horseshoe import Horseshoe
from bayesreg.priors.laplace import Laplace
from bayesreg.priors.lkj import LKJ
from bayesreg.priors.prior import MixturePrior, PenaltyPrior, Prior
from bayesreg.priors.scales import HalfCauchy, HalfNormal, ScalePrior
from bayesreg.priors.weak import Weak

__all__ = [
    "LKJ",
    "PRIORS",
    "ElasticNet",
    "Flat",
    "Gaussian",
    "HalfCauchy",
    "HalfNormal",
    "Horseshoe",
    "Laplace",
    "MixturePrior",
    "PenaltyPrior",
    "Prior",
    "ScalePrior",
    "Weak",
]

# The priors for the slopes, by the names that files and the command line use.
PRIORS: dict[str, type[Prior]] = {
    prior.name: prior for prior in (Weak, Gaussian, Laplace, ElasticNet, Horseshoe, Flat)
}
