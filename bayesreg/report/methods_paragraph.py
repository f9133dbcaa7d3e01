"""How a fit was made, in the words of a paper's methods section."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesreg.errors import listing
from bayesreg.report.prior_sentences import prior_sentences
from bayesreg.report.wording import family_equation, uses_prior
from bayesreg.results.back_transform import errors_are_normal
from bayesreg.results.describe import mean_classes, row_counts
from bayesreg.results.display import amount, percent
from bayesreg.results.fit import Fit
from bayesreg.results.labels import MOST_NAMED, Labels, check_labels, in_series
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample
from bayesreg.results.prior_words import shrinks_slopes
from bayesreg.results.projected_sample import ProjectedSample
from bayesreg.select.best_subset import CRITERIA
from bayesreg.version import __version__

_NAMES = {"poisson": "Poisson", "cox": "Cox proportional-hazards"}


def methods_paragraph(
    fit: Fit, labels: Mapping[str, str] | None = None, level: float = 0.95
) -> str:
    """As `fit.methods()`."""
    label = Labels(fit.encoder, labels)
    check_labels(labels, fit.encoder)
    sentences = [*_model(fit, label), rows_in_words(fit, label), *_weights(fit)]
    if fit.imputation is not None:
        sentences += _imputation(fit, label)
    if uses_prior(fit):
        sentences += prior_sentences(fit, label)
    sentences += _selection(fit, label)
    if isinstance(fit, PosteriorSample):
        sentences += _sampler(fit)
    elif isinstance(fit, PointFit) and fit.encoder.groups and not errors_are_normal(fit.family):
        rough = any("Laplace's approximation" in note for note in fit.notes)
        rule = "Laplace's approximation" if rough else "adaptive Gauss-Hermite quadrature"
        sentences.append(f"Group-level effects were integrated out by {rule}.")
    return " ".join([*sentences, *estimates_in_words(fit, level), _software(fit)])


def _outcome(fit: Fit, label: Labels) -> str:
    name = label.variable(fit.encoder.outcome.name)
    return name if fit.baseline is None else f"the time to an event ({name})"


def _model(fit: Fit, label: Labels) -> Iterator[str]:
    encoder, family = fit.encoder, fit.family
    kind = "Bayesian " * (not isinstance(fit, PointFit))
    kind += "multilevel " * bool(encoder.group_variables) + _NAMES.get(family.name, family.name)
    terms = in_series(map(label.term, encoder.terms)) or "no predictor"
    if len(encoder.terms) > MOST_NAMED:
        terms = f"{len(encoder.terms):,} terms in {len(encoder.columns):,} columns"
    verb = "specified" if isinstance(fit, PriorSample) else "fitted"
    article = "an" if kind[0] in "aeio" and not kind.startswith("one") else "a"
    written = f" ({encoder.formula})" * (hasattr(encoder, "parsed") and len(encoder.formula) < 300)
    yield (
        f"We {verb} {article} {kind} regression of {_outcome(fit, label)} on "
        f"{terms}{written}, with {family_equation(family)} for the linear predictor eta."
    )
    if not encoder.centred:
        yield "The model had no intercept."
    offsets = [*getattr(getattr(encoder, "parsed", None), "offsets", ())]
    if "offset" in encoder.sources:
        offsets.append(encoder.sources["offset"] or "a given number for each row")
    if offsets:
        yield f"The offset was {' plus '.join(map(str, offsets))}."
    if family.response.ranked:
        yield "It assumes proportional odds: an odds ratio above 1 favours the later categories."
    if fit.baseline is not None:
        entry = ", with delayed entry" * ("entry" in encoder.sources)
        rule = family.ties.capitalize()  # type: ignore[attr-defined]
        yield f"The likelihood was Cox's partial one{entry}, and ties followed {rule}'s rule."
    if fit.settings.reference is not None:
        yield f"The reference class was {mean_classes(fit)[fit.settings.reference]}."
    for term in encoder.groups:
        if term.smooth:
            yield (
                f"The term {term.name} was a penalised natural cubic spline with "
                f"{term.width + 2} knots."
            )
        else:
            own = (
                "intercepts" if x == "Intercept" else f"slopes of {label(x)}" for x in term.columns
            )
            yield (
                f"{'Correlated normal' if term.corr_names else 'Normal'} {in_series(own)} varied "
                f"between the {term.count:,} groups of {label.variable(term.name)}."
            )
    if isinstance(fit.settings.sigma, float):
        known = family.named(fit.settings.sigma)
        yield from (f"We took {name} as known, at {x:.4g}." for name, x in known.items())


def rows_in_words(fit: Fit, label: Labels) -> str:
    """The rows, the events, and what was left out."""
    encoder, outcome = fit.encoder, fit.encoder.outcome
    unit = "trials" if "trials" in encoder.sources else "observations"
    words = f"The analysis of {_outcome(fit, label)} used {amount(fit.n)} {unit}"
    totals = _event_totals(fit)
    if totals is not None and mean_classes(fit):
        each = (f"{k}: {amount(x)}" for k, x in zip(mean_classes(fit), totals, strict=True))
        words += f" ({listing(each, 30)})"
    elif totals is not None:
        words += f" with {amount(totals[-1])} events"
    elif fit.events is not None:
        weighted = "a weighted count of " * fit.settings.sampling_weights
        words += f" with {weighted}{amount(fit.events)} {fit.family.response.events_name}"
    if outcome.event is not None:
        words += f", where the event is {outcome.event} as against {outcome.classes[0]}"  # type: ignore[index]
    if fit.dropped:
        rows = "1 row was" if fit.dropped == 1 else f"{fit.dropped:,} rows were"
        words += f"; {rows} left out for missing values"
    return words + "."


def _event_totals(fit: Fit) -> Any:
    """Of each class, or of the events."""
    if fit.problem is None or fit.events is None:
        return None
    classes = len(mean_classes(fit))

    def totals(rows: Any) -> Any:
        weights = row_counts(fit, rows)
        return np.bincount(rows.y.astype(int), weights, classes) if classes else [weights @ rows.y]

    return np.sum(list(fit.problem.design.rows.map(totals)), axis=0)


def _weights(fit: Fit) -> Iterator[str]:
    if fit.settings.sampling_weights:
        yield "Rows were weighted by sampling weights, rescaled to a mean of 1."
        if isinstance(fit, PosteriorSample):
            yield "The spread of the posterior was matched to the sandwich estimator."
    elif "weights" in fit.encoder.sources:
        yield "Each row counted as often as its frequency weight says."


def _imputation(fit: Any, label: Labels) -> Iterator[str]:
    yield fit.imputation.in_words(label)
    if fit.imputation.count and not fit.imputation.given:
        yield f"The seed of the imputation was {fit.imputation.request.seed}."
    if fit.imputation.count and "fmi" in (summary := fit.summary()):
        yield f"The largest fraction of missing information was {summary['fmi'].max():.2f}."


def _selection(fit: Any, label: Labels) -> Iterator[str]:
    method, options = getattr(fit, "method", ""), fit.recipe.options if fit.recipe else {}
    if isinstance(fit, ProjectedSample):
        yield (
            "Terms were ranked by projection predictive selection from the posterior of this model."
        )
    elif method == "best subset":
        criterion = CRITERIA.get(options.get("criterion", ""))
        limit = f" of at most {options['max_size']} columns" if options.get("max_size") else ""
        best = f" for the best by {criterion}" if criterion else ""
        yield f"All subsets of the terms{limit} were searched{best}."
    elif method == "unit weights":
        limit = (
            f"{options['threshold']:g}"
            if options.get("threshold") is not None
            else "1.96 / sqrt(n)"
        )
        yield (
            "Standardised predictors whose correlation with the outcome passed "
            f"{limit if options else 'a threshold'} "
            "were summed with its sign, and the outcome was regressed on that sum."
        )
    if fit.drops_terms:
        kept = [label.term(term) for term in fit.selected]
        names = f": {in_series(kept)}" if kept else ""
        yield f"Of the {len(fit.encoder.terms):,} terms, {len(kept):,} remained{names}."
    if aliases := getattr(fit, "aliases", None):
        yield f"Collinear columns had no estimate: {in_series(map(label, aliases))}."


def _sampler(fit: PosteriorSample) -> Iterator[str]:
    chains, draws = fit.draws["coef"].shape[:2]
    checks = fit.convergence
    yield (
        f"We kept {chains * draws:,} draws in {chains} chain{'s' * (chains > 1)} "
        f"(sampler: {fit.engine}; seed {fit.seed})."
    )
    if checks["ess_bulk"].notna().any():
        yield (
            f"The largest rank-normalised R-hat was {checks['r_hat'].max():.3f}, and the least "
            f"bulk and tail effective sample sizes were {checks['ess_bulk'].min():,.0f} and "
            f"{checks['ess_tail'].min():,.0f}."
        )
        if fit.imputation and fit.imputation.count:
            yield "These checks were made within each imputed table."
    if "diverging" in fit.sample_stats:
        yield f"There were {int(fit.sample_stats['diverging'].sum()):,} divergent transitions."


def interval_name(fit: Fit) -> tuple[str, str]:
    """In full and for short."""
    return (
        ("confidence interval", "CI") if isinstance(fit, PointFit) else ("credible interval", "CrI")
    )


def estimates_in_words(fit: Any, level: float) -> Iterator[str]:
    """What the figures are, and any reason to distrust them."""
    intervals = "{} {{}} {}s ({})".format(percent(level), *interval_name(fit))
    if isinstance(fit, PointFit):
        yield _point_estimates(fit, intervals.format("Wald"))
    else:
        source = "prior" if isinstance(fit, PriorSample) else "posterior"
        source = "projected" if fit.drops_terms else source
        ratios = ", exponentiated for ratios," if fit.family.ratio else ""
        yield (
            f"Estimates are means of the {source} draws{ratios} with "
            f"{intervals.format('equal-tailed')}."
        )
        if fit.drops_terms:
            yield "The intervals do not allow for the selection of terms."
        elif shrinks_slopes(fit):
            yield "The intervals of shrunk slopes can miss the true value more often than stated."
    if tables := fit.imputation and fit.imputation.count:
        if not isinstance(fit, PointFit):
            yield f"The draws of {tables} imputed tables were pooled."
        elif fit.penalised:
            yield f"The fit is to {tables} imputed tables in one stack, which share a row's weight."
        else:
            yield (
                f"The fits to {tables} imputed tables were pooled by Rubin's rules, with Barnard "
                "and Rubin's degrees of freedom."
            )
    if not getattr(fit, "converged", True):
        yield "The fit did NOT converge, so these results are not reliable."


def _point_estimates(fit: PointFit, intervals: str) -> str:
    if fit.penalised:
        return f"Estimates are penalised ({fit.method}), and have no valid intervals."
    if fit.drops_terms:
        return "The terms were selected on the same rows, so the estimates have no valid intervals."
    words = f"Estimates are by {'restricted ' * fit.reml}maximum likelihood"
    words += " with Firth's correction" * (fit.method == "Firth")
    if fit.covariance_root is None:
        return words + "."
    words += f", with {intervals}"
    if fit.sandwich:
        words += f" from robust standard errors ({fit.sandwich_in_words})"
    if fit.covariance_changes is not None and not (fit.imputation and fit.imputation.count):
        words += " on Satterthwaite's degrees of freedom"
    return words + "."


def _software(fit: Fit) -> str:
    names = ["NumPy", "SciPy", "Numba"]
    names += ["PyMC", "nutpie"] if "PyMC" in getattr(fit, "engine", "") else []
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    return f"We used bayesreg {__version__} (Python {platform.python_version()}, {libraries})."
