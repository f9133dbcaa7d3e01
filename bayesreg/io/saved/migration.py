"""From the manifest of a file in format 1 to that of format 2. The arrays stay as they are."""

from typing import Any

_NAMES = {
    "Estimate": "estimate",
    "Posterior": "posterior",
    "PriorPredictive": "prior predictive",
    "Projection": "projection",
    "Settings": "settings",
    "Flat": "flat",
    "Gaussian": "gaussian",
    "Laplace": "laplace",
    "ElasticNet": "elastic-net",
    "Horseshoe": "horseshoe",
    "HalfNormal": "half-normal",
    "HalfCauchy": "half-cauchy",
    "Block": "rows",
    "Plan": "fold plan",
}


def from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    fit = _renamed({"record": manifest["kind"], "fields": manifest["fields"]})
    if recipe := _recipe(fit["record"], fit["keys"]):
        fit["keys"]["recipe"] = {"record": "recipe", "keys": recipe}
    training = _renamed(manifest["training"])["dict"]
    training |= training.pop("design", {"dict": {}})["dict"]
    if training.get("table", 0) is None:
        del training["table"]
    # Only a count of folds was kept without the rows, so its absence stands for some other folds.
    training.setdefault("folds", {"record": "lost folds", "keys": {}})
    return {
        "encoder": manifest["encoder"] | {"reading": {}, "limits": None},
        "fit": fit,
        "training": {"record": "training", "keys": training},
    }


def _renamed(value: Any) -> Any:
    """Format 1 named records after classes, and also wrote the fields that were not set."""
    match value:
        case {"record": name, "fields": fields}:
            meant = {"Estimate": "sigma", "Horseshoe": "slab"}.get(name)
            keys = {
                k: v for k, v in fields.items() if (v is not None or k == meant) and v != "auto"
            }
            return {"record": _NAMES[name], "keys": _renamed({"dict": keys})["dict"]}
        case {"dict": items}:
            return {"dict": {key: _renamed(item) for key, item in items.items()}}
    return value


def _recipe(kind: str, fit: dict[str, Any]) -> dict[str, Any] | None:
    """How the fit was made, if its file tells. It lacks a search's criterion and a net's mixes."""
    prior, method = fit["settings"]["keys"]["prior"], fit.get("method")
    if rule := fit.get("tuned_by"):
        if prior["record"] == "elastic-net":
            return None
        prior = prior | {"keys": prior["keys"] | {"lam": rule}}
    if kind == "posterior":
        return {"method": "sample", "prior": prior, "options": {"dict": {"seed": fit["seed"]}}}
    if method in ("MLE", "Firth"):
        return {"method": "mle", "options": {"dict": {"firth": method == "Firth"}}}
    return (
        {"method": "map", "prior": prior} if method in ("ridge", "LASSO", "elastic net") else None
    )
