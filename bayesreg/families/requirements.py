"""The features that suit only some families: for each, a test of the family and the refusal."""

from typing import Any

from bayesreg.families.responses import Binary, Successes

REQUIREMENTS: dict[str, tuple[Any, str]] = {
    "sigma": (lambda f: f.extras, "the {name} family has no sigma. Leave sigma= out."),
    "groups": (
        lambda f: f.outputs == 1,
        "group-level terms and s() need one linear predictor, and the {name} family has one for "
        "each class. Model one class against the rest, or write the group as a factor.",
    ),
    "offset": (
        lambda f: not f.symmetric,
        "an offset would shift all classes of the {name} family alike, which changes nothing. "
        "Leave it out.",
    ),
    "reference": (
        lambda f: f.symmetric,
        "reference= names a class of the multinomial family, not of the {name} one. For two "
        "classes use event=, and for a predictor C(x, Treatment('level')).",
    ),
    "term_priors": (
        lambda f: not f.symmetric,
        "the data fix only the differences between a {name} model's classes, so a slope cannot "
        "have a prior of its own. Use br.Flat(), focus= or penalty_factors=.",
    ),
    "firth": (
        lambda f: not f.extras and not f.vector,
        "Firth's correction is for unordered classes and Poisson counts, not the {name} family.",
    ),
    "outcomes": (
        lambda f: not f.timed,
        "Cox's model has no prior on its baseline, and says nothing past the end of the follow-up, "
        "so it gives no whole distribution of times. Use survival_curves() or median_survival().",
    ),
    "pinv": (
        lambda f: f.quadratic,
        "the pseudo-inverse solves least squares, and the {name} family has no closed form. "
        "Leave solver out.",
    ),
    "threshold": (
        lambda f: isinstance(f.response, Binary),
        "a threshold or decision boundary needs an outcome with two classes, and this fit's family "
        "is {name}.",
    ),
    "odds": (
        lambda f: isinstance(f.response, Successes),
        "an odds ratio compares probabilities, which the {name} family does not give. Use "
        "scale='ratio' or 'difference'.",
    ),
    "r2": (
        lambda f: f.means == 1,
        "classes have no variance, so no R-squared. See loo().scores.",
    ),
    "likelihood_ratio": (
        lambda f: f.outputs == 1 or f.symmetric,
        "the {name} family multiplies likelihoods that overlap, so it has no such test.",
    ),
    "best_subset": (
        lambda f: f.concave and not f.sigma_moves_mode and not f.vector,
        "no search of the {name} family's subsets is sure to be exact: its likelihood can have "
        "several maxima, or other parameters move with the slopes. Use the LASSO: "
        "prior=br.Laplace() and map().",
    ),
    "unit_weights": (
        lambda f: f.means == 1,
        "unit weights give one score, which cannot tell more than two classes apart. Use a "
        "Gaussian prior's map() as the baseline.",
    ),
    "select": (
        lambda f: f.means == 1 and not f.sigma_moves_mode,
        "select() projects by matching one mean for each row, which does not fix the {name} "
        "family's distribution. Use the LASSO: prior=br.Laplace() and map().",
    ),
}
