"""Simulation-based calibration: `python -m tests.validation.calibration [REPLICATES [WORDS]]`.

Parameters are drawn from the prior, as the manual states it, and data from them. If a sampler is
right, the true value's rank among its draws is uniform, for each parameter, for the
log-likelihood, and for the distance of all coefficients from the middle of the draws. That last
rank pools the evidence of a wrong spread.

Every entry of `bayesreg.families.FAMILIES` takes part, except one-against-all, whose likelihood
cannot generate data, and Cox's, which has `survival_calibration`.
A family without an entry in `OUTCOMES` simulates its own.

A prior's name may end in a variant: "+normal" and "+laplace" give the first slope such a prior of
its own, and "+groups" ties slopes into terms. Only pairings with all the WORDS are run. A number
among them is the size of a seeded sample of those.
"""

import sys
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit, ndtri

import bayesreg as br
from bayesreg import families
from bayesreg.families import Parameters
from bayesreg.sample.approximation import approximate
from bayesreg.sample.fit_posterior import proper_target
from bayesreg.sample.hmc.lockstep_hmc import LockstepHMC
from bayesreg.sample.horseshoe.gibbs import Gibbs
from bayesreg.sample.independence import Independence
from bayesreg.sample.run_chains import engines, surrogate_proposer
from bayesreg.sample.tempering import tempered

FAMILIES = [name for name in families.FAMILIES if name not in ("one-vs-all", "cox")]
OUTCOMES = {
    "linear": lambda rng, eta, sigma, _: rng.normal(eta, sigma),
    "robust": lambda rng, eta, sigma, _: eta + sigma * rng.standard_t(4, eta.shape),
    "logistic": lambda rng, eta, *_: rng.binomial(1, expit(eta)),
    "binomial": lambda rng, eta, _, trials: rng.binomial(trials, expit(eta)),
    "poisson": lambda rng, eta, *_: rng.poisson(np.exp(np.minimum(eta, 40))),
    "multinomial": lambda rng, eta, *_: (eta + rng.gumbel(size=eta.shape)).argmax(axis=0),
}
PRIORS = (
    *("gaussian-scale", "gaussian-lam", "gaussian", "laplace-scale", "laplace-lam", "laplace"),
    *("elastic-lam", "elastic", "horseshoe", "horseshoe-plain"),
)
VARIANTS = ("", "+normal", "+laplace", "+groups")
OWN = {"normal": br.Gaussian(loc=0.4, scale=0.2), "laplace": br.Laplace(loc=0.4, scale=0.15)}
# Rows and columns. "auto" takes what `sample()` would, and the others force an engine.
ROUTES = {"auto": (150, 3), "auto-wide": (9, 12), "hmc": (20, 3), "surrogate": (300, 2)}
ROUTES["gibbs"] = 30, 6
LEVEL = 1e-4
DRAWS = 48


class Pairing(NamedTuple):
    family: str
    prior: str
    route: str
    shape: tuple[int, int] | None = None  # in place of the route's


def pairings():
    for family, prior, variant, route in product(FAMILIES, PRIORS, VARIANTS, ROUTES):
        if variant == "+groups" and "gaussian" in prior:
            continue
        if variant[1:] in OWN and family == "multinomial":
            continue
        if route == ("hmc" if "horseshoe" in prior else "gibbs"):
            continue
        if route == "surrogate" and (family == "linear" or prior not in ("laplace", "horseshoe")):
            continue
        # Without a slab, counts overflow.
        if family not in ("poisson", "negative-binomial") or prior != "horseshoe-plain":
            yield Pairing(family, prior + variant, route)


def group_slopes(rng, l1, l2, size):
    """From exp(-l1 |b| - l2 |b|^2 / 2), by inverting the distribution of |b| on a grid."""
    lengths = np.linspace(0, (size + 30) / max(l1, 3 * np.sqrt(l2)), 20_001)[1:]
    logs = (size - 1) * np.log(lengths) - l1 * lengths - l2 * lengths**2 / 2
    mass, direction = np.exp(logs - logs.max()).cumsum(), rng.standard_normal(size)
    return np.interp(rng.random() * mass[-1], mass, lengths) * direction / np.linalg.norm(direction)


def draw_slopes(rng, name, shape, n, sigma, noisy, terms=None):
    """Slopes, and a function from the family's unit to the prior that they came from.

    `noisy` says whether a learned scale is relative to sigma. `terms` numbers each slope's group.
    """
    terms = np.arange(shape[1]) if terms is None else terms
    if "horseshoe" in name:
        slab = None if "plain" in name else 1.5
        scale = 0.2 * abs(rng.standard_cauchy()) * np.abs(rng.standard_cauchy(shape))[:, terms]
        slopes = rng.standard_normal(shape) / np.hypot(1 / scale, 1 / slab if slab else 0)
        return slopes, lambda _: br.Horseshoe(scale=0.2, slab=slab)
    kind, _, given = name.partition("-")
    l1, l2 = {"gaussian": (0, 1), "laplace": (1, 0), "elastic": (0.5, 0.5)}[kind]
    if given:
        rate = 3 / sigma**2 if given == "lam" and noisy else 3
    else:
        spread = sigma * abs(rng.standard_cauchy()) if noisy else 5 * abs(rng.normal())
        rate = np.roots([l1**2 / 2, l2, -shape[1] / spread**2]).real.max()
    sizes = rng.exponential(1 / rate, shape) if not l2 else rng.normal(0, rate**-0.5, shape)
    if l1 and l2:
        cut = l1 * np.sqrt(rate / l2)
        sizes = (stats.truncnorm.rvs(cut, np.inf, size=shape, random_state=rng) - cut) / np.sqrt(
            rate * l2
        )
    for term in np.flatnonzero(np.bincount(terms) > 1):
        size = np.sum(terms == term)
        for row in sizes:
            row[terms == term] = group_slopes(rng, rate * l1 * np.sqrt(size), rate * l2, size)

    def prior(unit):
        if kind != "elastic":
            settings = {"lam": {"lam": 3 / n}, "scale": {"scale": 3 ** (-1 if l1 else -0.5)}}
            return (br.Laplace if l1 else br.Gaussian)(**settings.get(given, {}))
        # The ridge part is divided by the unit. This ratio undoes that, so the prior is free of y.
        ratio = 1 / (1 + unit)
        return br.ElasticNet(l1_ratio=ratio, lam=1.5 / n / ratio if given else None)

    return rng.choice([-1, 1], shape) * sizes, prior


def simulate(rng, pairing):
    """A problem, with its true coefficients and sigma; None if the data cannot be used."""
    (rows, columns), name = pairing.shape or ROUTES[pairing.route], pairing.family
    family = families.family_named(name)
    noisy = bool(family.extras) and (family.location or not family.sigma_moves_mode)
    X = rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((rows, 1))
    sigma = abs(rng.normal()) if family.extras else 1.0
    trials = rng.integers(1, 5, rows) if name == "binomial" else None
    n = rows if trials is None else trials.sum()
    X -= np.average(X, axis=0, weights=trials)
    X /= np.sqrt(np.average(X**2, axis=0, weights=trials))
    common, _, variant = pairing.prior.partition("+")
    terms = np.arange(columns - (variant in OWN))
    if variant == "groups":  # of 2, 1, 4 and all other columns, each orthonormal
        terms = np.searchsorted([2, 3, 7], terms, side="right")
        for term in np.unique(terms):
            own = X[:, terms == term]
            products = np.average(own[:, :, None] * own[:, None], axis=0, weights=trials)
            X[:, terms == term] = own @ np.linalg.inv(np.linalg.cholesky(products)).T
    slopes, prior = draw_slopes(rng, common, (family.outputs, terms.size), n, sigma, noisy, terms)
    if variant in OWN:
        slopes = np.c_[getattr(rng, variant)(OWN[variant].loc, OWN[variant].scale), slopes]
    coef = np.c_[rng.standard_normal(family.outputs), slopes]
    at = Parameters(family.predictors(coef[:, :1] + slopes @ X.T), sigma, trials)
    if family.vector:  # the cutpoints stand in for the intercept
        cuts = logit(
            rng.dirichlet([0.5, *[1 / family.means] * (family.means - 2), 0.5]).cumsum()[:-1]
        )
        coef, at = np.r_[cuts, slopes[0]][None], Parameters(slopes[0] @ X.T, vector=cuts[:, None])
    y = OUTCOMES[name](rng, *at[:3]) if name in OUTCOMES else family.simulate(rng, at)
    # Choosing by the data alone leaves the ranks uniform.
    if len(np.unique(y)) < max(family.means, 2) or family.response.invalid(y, trials).any():
        return None
    if not family.location and (y.max() > 1e6 or y[y > 0].min() < 1e-30):
        return None
    settings = {"sigma": br.HalfNormal(1)} if family.extras else {}
    prior = prior(family.unit(y.mean(), y.std()))
    if variant == "groups":
        prior, settings["terms"] = replace(prior, grouped=True), [f"t{term}" for term in terms]
    elif variant:
        settings["priors"] = {"x0": OWN[variant]}
    settings |= {"intercept": br.Gaussian(scale=1)} if family.has_intercept else {}
    model = br.Model.from_arrays(X, y, name, prior, trials=trials, **settings)
    return model.problem, family.identified(coef).ravel(), sigma


def native(problem, rng, route):
    """Nearly independent draws of the coefficients and sigma."""
    target, quiet = tempered(proper_target(problem)), lambda _: None
    if route == "hmc":
        engine = LockstepHMC(target, approximate(target), 16, rng, quiet)
    elif route == "gibbs":
        engine = Gibbs(target, approximate(target), 4, rng, quiet)
    elif route == "surrogate":
        engine = Independence(target, *surrogate_proposer(target, approximate(target), rng), 4, rng)
        if engine.acceptance < 0.5 or not engine.covers_tails:
            return None
    else:
        engine = next(engines(target, None, rng, quiet))
    thin = {"Gibbs": 25, "lockstep HMC": 6}.get(engine.name, 4)
    named = target.reported(engine.draw(DRAWS // engine.chains, thin, quiet).draws)
    coef = np.dstack([named[key] for key in (problem.family.vector, "coef") if key])
    return coef.reshape(DRAWS, -1), np.resize(problem.family.sigma_in(named), DRAWS)


def quantities(problem, coef, sigma):
    """(vectors, quantities): the log-likelihood, sigma if there is one, and some coefficients."""
    block, family = problem.design.rows.collect(), problem.family
    coefs = coef.reshape(len(coef), family.outputs, -1)
    first = problem.design.encoder.constants
    eta = coefs[..., :1] * family.has_intercept + coefs[..., first:] @ block.X.T
    trials = 1.0 if block.trials is None else block.trials
    at = Parameters(family.predictors(eta), sigma[:, None], trials, coef[:, :first, None])
    fit = family.log_density(block.y, at).sum(axis=1)
    return np.column_stack([fit, *family.named(sigma).values(), coef[:, :3], abs(coef[:, -1])])


def rank_shares(rng, coefs, quantities):
    """Where the first row, the truth, stands among the draws: uniform if they are exchangeable."""
    scores = ndtri(stats.rankdata(coefs, axis=0) / (len(coefs) + 1))
    values = np.c_[quantities, np.square(scores).sum(axis=1)]
    below, ties = (values < values[0]).sum(axis=0), (values == values[0]).sum(axis=0)
    return (below + ties * rng.random(ties.size)) / len(values)


def uniformity(shares):
    """The least p-value of tests that (replicates, k) shares are uniform, times their number."""
    z, replicates = ndtri(np.array(shares)), len(shares)
    spread = stats.chi2.cdf(np.square(z).sum(axis=0), replicates)
    tests = np.r_[
        2 * stats.norm.sf(abs(z.mean(axis=0)) * np.sqrt(replicates)),
        2 * np.minimum(spread, 1 - spread),
        stats.ks_1samp(z, stats.norm.cdf).pvalue,
    ]
    return min(tests.min() * tests.size, 1.0)


def p_value(pairing, replicates, sampler=native, seed=0):
    """The `uniformity` of the truth's ranks."""
    rng, shares = np.random.default_rng([seed, *"".join(pairing[:3]).encode()]), []
    while len(shares) < replicates:
        if (case := simulate(rng, pairing)) and (draws := sampler(case[0], rng, pairing.route)):
            coefs, sigmas = np.vstack([case[1], draws[0]]), np.r_[case[2], draws[1]]
            shares.append(rank_shares(rng, coefs, quantities(case[0], coefs, sigmas)))
    return uniformity(shares)


if __name__ == "__main__":
    count, failed = int(sys.argv[1]) if sys.argv[1:] else 300, 0
    words = {word for word in sys.argv[2:] if not word.isdigit()}
    chosen = [each for each in pairings() if words <= {*each, *each.prior.split("+")}]
    for size in filter(str.isdigit, sys.argv[2:]):
        order = np.random.default_rng(0).permutation(len(chosen))
        chosen = [chosen[k] for k in order[: int(size)]]
    for each in chosen:
        p = p_value(each, count, seed=1)
        failed += p < LEVEL
        print(f"{' '.join(each[:3]):45} p = {p:.2g}{'  FAILED' * int(p < LEVEL)}", flush=True)
    sys.exit(f"{failed} pairings failed." if failed else 0)
