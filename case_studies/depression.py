"""Many questionnaire items and few people: why the MLE fails, and what priors do about it.

With --data it runs on your own file, which has one row for each person and an outcome with two
classes. Three people in ten are then set aside for testing.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from page import Page, code, command_line, judged, listed

import bayesreg as br

PRIORS = {
    "weak": br.Weak(),
    "Gaussian": br.Gaussian(),
    "Laplace": br.Laplace(),
    "horseshoe": br.Horseshoe(),
}


def bundled(page):
    data = br.datasets.depression()
    study, test = (
        data[data.split == name].drop(columns=["seqn", "split"]) for name in ("study", "test")
    )
    page.heading("What the data are, and are not")
    page.say("""The people are adults from NHANES 2017-2018, a survey by the US National Center for
        Health Statistics. The outcome, `treated`, is whether they say that they take medication for
        depression. It is self-reported, and it is not a diagnosis. The predictors are the PHQ-9
        symptom items and other answers and measurements about health and daily life.""")
    page.say(f"""The `study` sample has {len(study)} people ({study.treated.sum()} treated) and the
        `test` sample {len(test)} ({test.treated.sum()} treated). Both were drawn to be half and
        half, while {data.treated.mean():.0%} of all {len(data):,} respondents are treated, and the
        survey's weights are left out. So the probabilities here are not risks in the population,
        the slopes are not causes, and none of this is a screening tool. The sample has the shape of
        the one in an LMU Munich lecture on regularised models, whose data are not public. The
        people and items differ, so the lecture's coefficients cannot be reproduced.""")
    return study, test


def own_file(page, arguments):
    data = br.read_table(arguments.data)
    for name in (arguments.outcome, *arguments.drop):
        if name not in data:
            raise br.InputError(f"the file has no column {name!r}. It has {', '.join(data)}.")
    complete = data.drop(columns=arguments.drop).dropna()
    test = complete.groupby(arguments.outcome, observed=True).sample(frac=0.3, random_state=1)
    page.heading("The data")
    page.say(f"""Of the {len(data)} rows in {code(arguments.data.name)}, {len(complete)} are
        complete. {len(test)} of them, drawn at random within each class, are kept for testing.""")
    return complete.drop(index=test.index), test


def log_loss(fit, rows):
    return -br.compare({"fit": fit}, rows).scores.log_score.item()


def maximum_likelihood(page, model, study, test, slopes):
    page.heading("Maximum likelihood")
    page.say(f"There are {len(study) / slopes:.1f} people for each of the {slopes} predictors.")
    try:
        mle = model.mle()
    except br.InputError:
        page.say("No MLE exists: some combination of the predictors separates the two classes.")
        return {}
    seen, unseen = log_loss(mle, study), log_loss(mle, test)
    page.say(f"""The MLE has a log loss of {seen:.2f} on the people it was fitted to, and of
        {unseen:.2f} on the test sample. Lower is better, and a coin has {np.log(2):.2f}.
        {"It overfits" if unseen > 1.25 * seen else "It holds up"}{
        ", so badly that the coin wins." if unseen > np.log(2) else "."
    }""")
    return {"MLE": mle}


def lasso(page, model):
    cv = model.cv()
    fits = {"LASSO": model.map(), "1-se LASSO": model.with_prior(br.Laplace(lam="cv-1se")).map()}
    best, simple = fits.values()
    page.heading("The LASSO")
    page.say("As lambda falls, from right to left, predictors enter one by one.")
    page.figure(cv.path.plot(), "path", "The slopes along the LASSO path")
    page.say(f"""Cross-validation in {cv.folds} is best at lambda = {cv.lam_min:.3g}, which keeps
        {len(best.selected)} predictors. The largest lambda within one standard error of that,
        {cv.lam_1se:.3g}, keeps {len(simple.selected)}.""")
    page.figure(cv.plot(), "cv", "The cross-validated deviance against lambda")
    table = pd.DataFrame({"slope": best.coef, "slope, 1 se": simple.coef}).drop("Intercept")
    table.insert(1, "odds ratio", np.exp(table.slope))
    table = table[(table.slope != 0) | (table["slope, 1 se"] != 0)]
    if len(table):
        top = cv.path.standardized.loc[cv.lam_min].abs().idxmax()
        page.say(f"""Slopes are in the predictors' own units. With the others fixed, one more point
            of {code(top)} multiplies the odds by {table["odds ratio"][top]:.2f}. The LASSO shrinks
            them on purpose, so they tend to understate.""")
        page.table(table.rename(index=code), "predictor")
    return fits


def instability(page, model):
    found = model.stability(repeats=20, resamples=50)
    by_seed, table = found.table.folds, found.table
    steady = table.index[table[["positive", "negative"]].max(axis=1) >= 0.9]
    page.heading("Would it choose the same again?")
    page.say(f"""Over {found.repeats} seeds for the folds, on the same people, {(by_seed > 0).sum()}
        predictors are chosen at least once and {(by_seed == 1).sum()} every time. Over
        {found.resamples} resamples of the people, two runs agree on {found.overlap:.0%} of what
        either chooses. Chosen with one sign in nine runs of ten: {listed(map(code, steady))}. The
        list as a whole is {"steady enough" if found.stable else "too unstable"} to interpret.""")
    page.figure(found.plot(most=20), "stability", "How often each predictor is chosen")


def other_estimates(page, model):
    fits = {
        "ridge": model.with_prior(br.Gaussian()).map(),
        "elastic net": model.with_prior(br.ElasticNet(l1_ratio=0.5)).map(),
        "unit weights": model.unit_weights(),
    }
    ridge, net, unit = (len(fit.selected) for fit in fits.values())
    page.heading("Ridge, elastic net and unit weights")
    page.say(f"""Ridge shrinks and keeps {ridge} predictors. The elastic net, half ridge and half
        LASSO, keeps {net}. Unit weights are the plainest rival: they add up {unit} standardised
        predictors, each with a plus or a minus, and fit one slope to the sum.""")
    return fits


def posteriors(page, model, best, test):
    fits = {name: model.with_prior(prior).sample(seed=1) for name, prior in PRIORS.items()}
    clear = {name: fit.summary().loc[best.coef.index[1:]] for name, fit in fits.items()}
    counts = [
        f"{(t.lower * t.upper > 0).sum()} under the {name} prior" for name, t in clear.items()
    ]
    page.heading("Four posteriors")
    page.say(f"""The weak prior is the default, and the one for reporting single slopes. The others
        learn their overall scale from the data, which suits prediction. The Gaussian shrinks all
        slopes alike; the horseshoe shrinks small ones hard and spares large ones; the Laplace lies
        between. The slopes whose 95% interval leaves out zero number {listed(counts)}.""")
    figure = br.compare({"LASSO": best} | fits, test).plot(most=10)
    page.figure(figure, "coefficients", "The leading slopes of the LASSO and the four posteriors")
    return fits


def no_zeros(page, model, best):
    post = model.with_prior(br.Laplace(lam=best.lam)).sample(seed=1)
    dropped = best.coef.index[best.coef == 0]
    page.heading("Why a posterior mean has no zeros")
    page.say(f"""Under the Laplace prior at lambda = {best.lam:.3g}, the posterior's mode is the
        LASSO, with {len(dropped)} slopes of exactly zero. Of the same posterior's means,
        {(post.coef == 0).sum()} are zero. The prior's sharp peak can hold the highest point of the
        density at zero, but a single point has no probability: there is mass on both sides, and
        more on the side that the data favour.""")
    if len(dropped):
        table = post.summary().loc[dropped]
        name = (table["mean"] / table.sd).abs().idxmax()
        above = (post.draws["coef"][..., post.coef.index.get_loc(name)] > 0).mean()
        page.say(f"The LASSO drops {code(name)}, yet {above:.0%} of its draws are above zero.")
        page.figure(post.plot_prior(name), "no-zeros", "Prior and posterior of a dropped slope")


def projection(page, post, best):
    found = post.select(max_size=12)
    shared = [term for term in found.selected if term in best.selected]
    page.heading("Which predictors matter?")
    page.say(f"""`select()` asks how few terms predict as well as the horseshoe posterior, and
        repeats both the sampling and the search in each fold. It suggests {found.suggested_size}:
        {listed(map(code, found.selected))}. The LASSO keeps {len(best.selected)}, among them
        {len(shared)} of these.""")
    page.figure(found.plot(), "selection", "Held-out performance against the number of terms")
    return {"projected submodel": found.submodel()}


def test_scores(page, fits, test):
    comparison = br.compare({"LASSO": fits["LASSO"]} | fits, test)
    scores = comparison.scores.loc[list(fits)]
    gain, error = scores.log_score_diff, scores.log_score_diff_se
    best = gain.idxmax()
    verdict = f" Against the LASSO it is {judged(gain[best], error[best])}." * (best != "LASSO")
    page.heading("On the test sample")
    page.say(f"""On the {comparison.n} test people, the lowest log loss is
        {-scores.log_score[best]:.3f} ({best}).{verdict} More than two standard errors behind the
        LASSO: {listed(gain.index[gain < -2 * error])}.""")
    table = {
        "log loss": (-scores.log_score).map("{:.3f}".format),
        "gain over the LASSO (se)": [
            f"{g:+.3f} ({e:.3f})" for g, e in zip(gain, error, strict=True)
        ],
        "accuracy": scores.accuracy.map("{:.1%}".format),
        "AUC": scores.auc.map("{:.3f}".format),
    }
    page.table(pd.DataFrame(table), "fit")


def study_of(page, study, test, outcome, event):
    model = br.Model(f"`{outcome}` ~ .", study, "logistic", br.Laplace(), event=event)
    fits = maximum_likelihood(page, model, study, test, len(model.map().coef) - 1)
    fits |= lasso(page, model)
    instability(page, model)
    fits |= other_estimates(page, model)
    drawn = posteriors(page, model, fits["LASSO"], test)
    no_zeros(page, model, fits["LASSO"])
    fits |= {f"{name} posterior": fit for name, fit in drawn.items()}
    fits |= projection(page, drawn["horseshoe"], fits["LASSO"])
    test_scores(page, fits, test)


def main():
    parser = command_line(__doc__)
    parser.add_argument("--data", type=Path, help="your own file of items")
    parser.add_argument("--outcome", default="treated", help="its column with the two classes")
    parser.add_argument("--event", help="the class to predict, if the labels leave that open")
    parser.add_argument("--drop", nargs="*", default=[], help="its columns that are no predictors")
    arguments = parser.parse_args()
    # A page about private data stays out of the manual.
    folder = arguments.out or (Path("item-study") if arguments.data else None)
    page = Page("depression", "Depression: many items, few people", folder)
    try:
        study, test = own_file(page, arguments) if arguments.data else bundled(page)
        study_of(page, study, test, arguments.outcome, arguments.event)
    except br.InputError as error:
        parser.error(str(error))
    page.save()


if __name__ == "__main__":
    main()
