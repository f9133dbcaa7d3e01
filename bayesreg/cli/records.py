"""Results as plain records, for --json."""

from dataclasses import asdict
from typing import Any

from bayesreg.results.point_fit import PointFit


def fit_record(fit: Any) -> dict[str, Any]:
    outcome, prior = fit.encoder.outcome, fit.settings.prior
    record = {
        "formula": fit.encoder.formula,
        "family": fit.family.name,
        "classes": outcome.classes,
        "event": outcome.event,
        "n": fit.n,
        "dropped": fit.dropped,
        "prior": prior and {"name": prior.name, **asdict(prior), "tuned_by": fit.tuned_by},
    }
    columns, settings = fit.encoder.columns, fit.settings
    record["priors"] = {columns[j]: {"name": x.name, **asdict(x)} for j, x in settings.term_priors}
    record |= {k: [columns[j] for j in getattr(settings, k)] for k in ("focus", "confounders")}
    record |= _group_record(fit)
    record |= {} if fit.baseline is None else asdict(fit.family)
    if (gaps := fit.imputation) is not None:
        record["imputation"] = asdict(gaps.request) | {"count": gaps.count, "missing": gaps.missing}
    record |= {"cutpoints": fit.cutpoints.to_dict()} if fit.encoder.vector_names else {}
    if isinstance(fit, PointFit):
        own = "sandwich clusters method lam df sigma deviance null_deviance aic bic"
        record |= {name: getattr(fit, name) for name in own.split()}
        record |= {} if fit.penalised else {"prior": None}
    else:
        record |= {"method": "posterior"}
        record |= {name: getattr(fit, name) for name in ("engine", "seed", "converged")}
    summary = fit.summary().to_dict("index")
    return record | {"coef": fit.coef.to_dict(), "summary": summary, "notes": fit.remarks()}


def _group_record(fit: Any) -> dict[str, Any]:
    """The counts, sds and correlations, but nothing about single groups."""
    if fit.group_level is None:
        return {}
    record = {
        "groups": {term.name: term.count for term in fit.encoder.groups if not term.smooth},
        "group_priors": {name: str(prior) for name, prior in fit.settings.group_priors},
        "group_sd": fit.group_sd.to_dict(),
        "group_corr": fit.group_corr.to_dict(),
    }
    return record | ({"reml": fit.reml} if isinstance(fit, PointFit) else {})


def cv_record(cv: Any) -> dict[str, Any]:
    record = {name: getattr(cv, name) for name in ("score", "lam_min", "lam_1se", "l1_ratio")}
    return record | {"table": cv.table.to_dict("records"), "notes": cv.notes}


def comparison_record(comparison: Any) -> dict[str, Any]:
    return {
        "n": comparison.n,
        "baseline": comparison.baseline,
        "methods": comparison.methods,
        "coefficients": comparison.coefficients.to_dict("index"),
        "scores": comparison.scores.to_dict("index"),
        "notes": comparison.notes,
    }


def validation_record(found: Any) -> dict[str, Any]:
    curves = {"calibration": found.calibration, "decision": found.decision}
    return {
        **{name: getattr(found, name) for name in ("method", "n", "rounds", "seed", "notes")},
        "measures": found.table.to_dict("index"),
        **{name: x.to_dict("records") for name, x in curves.items() if x is not None},
    }
