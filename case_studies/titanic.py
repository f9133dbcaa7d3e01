"""Who survived the Titanic, and what a posterior adds to logistic regression."""

from contextlib import suppress

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from page import Page, code, command_line, judged, listed
from sklearn.ensemble import RandomForestClassifier

import bayesreg as br

ADDITIVE = "survived ~ age + sex + I(pclass==1) + I(pclass==2)"
RICHER = "survived ~ log(age) + C(pclass):sex + sibsp"
SIZES, REPEATS = (20, 40, 80, 160, 320), 20


def mosaic(ax, train, columns):
    left, centres, labels = 0, [], []
    for levels, group in train.groupby(columns):
        width, share = len(group) / len(train), group.survived.mean()
        look = {"width": width, "align": "edge", "edgecolor": "white"}
        ax.bar(left, share, color="#0072B2", label="survived" * (not left), **look)
        ax.bar(left, 1 - share, bottom=share, color="#CCCCCC", label="died" * (not left), **look)
        centres.append(left + width / 2)
        labels.append("\n".join(str(level) for level in levels))
        left += width
    ax.set_xticks(centres, labels)
    names = " and ".join(columns).replace("pclass", "class")
    ax.set(xlabel=names, ylabel="share of the group", xlim=(0, 1), ylim=(0, 1))


def the_data(page, train, test):
    figure, axes = plt.subplot_mosaic("AB;CC", figsize=(7, 5), layout="constrained")
    for ax, columns in zip(axes.values(), (["sex"], ["pclass"], ["sex", "pclass"]), strict=True):
        mosaic(ax, train, columns)
    figure.legend(*axes["A"].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    by_sex, by_class = (train.groupby(name).survived.mean() for name in ("sex", "pclass"))
    page.say(f"""The data are Kaggle's split: {len(train)} passengers to fit and {len(test)} to
        test, of whom {train.age.count()} and {test.age.count()} have an age. They come from the R
        package titanic; the test outcomes come from Thomas Cason's passenger list in the R package
        carData. In the training rows {by_sex["female"]:.0%} of the women and {by_sex["male"]:.0%}
        of the men survived, and {by_class[1]:.0%} of first class against {by_class[3]:.0%} of
        third. Each column below is as wide as its group is large.""")
    page.figure(figure, "mosaic", "Survival by sex, by class and by both")


def odds_ratios(page, fit):
    table = fit.summary()[["estimate", "se", "odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]]
    names = ["coefficient", "se", "odds ratio", "2.5%", "97.5%"]
    page.table(table.set_axis(names, axis=1).rename(index=code), "term")


def two_models(page, train, additive, richer):
    odds = np.exp(additive.coef)
    page.heading("Two models")
    page.say(f"""The additive model is `{ADDITIVE}`. Other things equal, a man has
        {odds["sex[T.male]"]:.2f} times a woman's odds of surviving, and ten more years multiply the
        odds by {odds["age"] ** 10:.2f}.""")
    odds_ratios(page, additive)
    page.say(f"""The richer model, `{RICHER}`, gives each pair of class and sex its own level. Its
        AIC is {richer.aic:.1f} against {additive.aic:.1f}, so on the training rows it is the
        {"better" if richer.aic < additive.aic else "worse"} one.""")
    odds_ratios(page, richer)
    dropped = richer.drop1()
    page.say(f"""`drop1()` refits without each term. Losing {code(dropped.deviance.idxmax())} costs
        most, and the largest p-value is {dropped.p.max():.1g}.""")
    page.table(
        dropped.round({"deviance": 1, "aic": 1})
        .astype({"deviance": str, "aic": str})
        .rename(index=code),
        "without",
    )

    cells = pd.get_dummies(train.sex + train.pclass.astype(str), dtype=float)
    by_hand = br.Model(
        f"survived ~ log(age) + sibsp + {' + '.join(cells)}", train.join(cells)
    ).mle()
    page.say(f"""R prints NA for one cell of this model. It makes an indicator for each of the
        {cells.shape[1]} cells, and these add up to the intercept's column of ones, so one
        coefficient cannot be told from the rest: it is aliased. bayesreg codes the term as
        formulaic does, with {len(richer.coef) - 3} columns that span the same cells. Given all the
        indicators by hand, it names {listed(map(code, by_hand.aliases))} as aliased, and reaches a
        deviance of {by_hand.deviance:.2f}, against {richer.deviance:.2f} above.""")


def three_answers(page, model, test):
    fits = {
        "MLE": model.mle(),
        "ridge": model.with_prior(br.Gaussian()).map(),
        "LASSO": model.with_prior(br.Laplace()).map(),
        "posterior": model.sample(seed=1),
    }
    comparison = br.compare(fits, test)
    slopes = comparison.coefficients[list(fits)].drop("Intercept")
    shift = (slopes.sub(slopes["MLE"], axis=0).abs().div(fits["MLE"].summary().se, axis=0)).max()
    page.heading("Ridge, LASSO and posterior")
    page.say(f"""For the additive model, cross-validation picks lambda = {fits["ridge"].lam:.2g} for
        ridge and {fits["LASSO"].lam:.2g} for the LASSO; the posterior has the weak prior. No slope
        is more than {shift.max():.1f} standard errors from the MLE's: with {fits["MLE"].n} rows for
        {len(slopes)} slopes, the prior has {"little" if shift.max() < 1 else "some"} say.""")
    page.figure(comparison.plot(), "coefficients", "The slopes of the four fits")
    along = fits["posterior"].plot_along("age", by="sex", at={"pclass": 2})
    page.figure(along, "age", "The posterior chance of surviving in second class, by age and sex")
    return fits


def single_passengers(page, train, post):
    people = pd.DataFrame(
        {
            "age": [17, 20, 4, 70],
            "sex": ["female", "male", "male", "female"],
            "pclass": [1, 3, 2, 3],
        }
    )
    people.index = [f"{p.sex}, {p.age}, class {p.pclass}" for p in people.itertuples()]
    few = br.Model(ADDITIVE, train.dropna(subset="age").sample(40, random_state=1)).sample(seed=1)
    table, gaps = {}, []
    for fit in (post, few):
        predicted, plug_in = fit.predict(people), plugged_in(fit, people)
        gaps.append((predicted["mean"] - plug_in).abs().max())
        table[f"{fit.n} rows: plug-in"] = plug_in.map("{:.3f}".format)
        table[f"{fit.n} rows: predictive"] = [
            f"{p.mean:.3f} ({p.mean_lower:.2f} to {p.mean_upper:.2f})"
            for p in predicted.itertuples()
        ]
    page.heading("Predictive against plug-in")
    page.say(f"""A plug-in prediction puts one set of coefficients, here the posterior means, into
        the model. The predictive averages the chance of surviving over all draws, which pulls it
        towards one half where the coefficients are uncertain. For these passengers the two differ
        by at most {gaps[0]:.3f} after {post.n} training rows, and by {gaps[1]:.3f} after {few.n}.
        The 95% intervals are those of the chance.""")
    page.table(pd.DataFrame(table), "passenger")


def plugged_in(fit, rows):
    X = np.column_stack([rows.age, rows.sex == "male", rows.pclass == 1, rows.pclass == 2])
    eta = fit.coef.iloc[0] + X @ fit.coef.iloc[1:].to_numpy()
    return pd.Series(1 / (1 + np.exp(-eta)), rows.index)


def log_loss(chance, rows):
    return -np.log(np.where(rows.survived == 1, chance, 1 - chance).clip(1e-15)).mean()


def forest(train, test):
    def features(rows):
        return rows[["age", "pclass", "sibsp"]].assign(male=rows.sex == "male")

    trees = RandomForestClassifier(300, min_samples_leaf=3, random_state=1)
    return trees.fit(features(train), train.survived).predict_proba(features(test))[:, 1]


def paired(right, other):
    """How many more passengers one rule gets right than another, and the standard error."""
    return int(right.sum() - other.sum()), np.sqrt((right != other).sum())


def test_scores(page, train, test, fits):
    aged, women = test.dropna(subset="age"), (test.sex == "female") == test.survived
    fits = {f"additive, {name}": fit for name, fit in fits.items()}
    model = br.Model(RICHER, train)
    fits |= {"richer, MLE": model.mle(), "richer, posterior": model.sample(seed=1)}
    chances = {name: fit.predict(aged)["mean"] for name, fit in fits.items()}
    chances["random forest"] = forest(train.dropna(subset="age"), aged)
    rule, rows, clear = women[aged.index], {}, []
    for name, chance in chances.items():
        right = (chance > 0.5) == aged.survived
        lead, error = paired(right, rule)
        rows[name] = (
            f"{right.mean():.1%}",
            f"{lead:+d} ({error:.1f})",
            f"{log_loss(chance, aged):.3f}",
        )
        clear += [name] * bool(lead > 2 * error)
    rows["women survive"] = f"{rule.mean():.1%}", None, None
    page.heading("On the test passengers")
    page.say(f"""The rule "women survive" is right for {women.mean():.1%} of all {len(test)} test
        passengers, and for {rule.mean():.1%} of the {len(aged)} with an age, who are scored here.
        {
        f"It is beaten by more than two standard errors by {listed(clear)}."
        if clear
        else "No model beats it by more than two standard errors."
    } What the models add is a probability
        for each passenger, which the log loss scores (lower is better; a coin has
        {np.log(2):.3f}).""")
    names = ["accuracy", "passengers ahead of the rule (se)", "log loss"]
    page.table(pd.DataFrame(rows, names).T, "model")


def richer_or_not(page, train, test):
    def filled(rows, by):
        medians = train.groupby(by).age.median().rename("typical")
        return rows.assign(age=rows.age.fillna(rows.join(medians, on=by).typical))

    ways = {
        "left out": lambda rows: rows.dropna(subset="age"),
        "the median": lambda rows: rows.fillna({"age": train.age.median()}),
        "the mean": lambda rows: rows.fillna({"age": train.age.mean()}),
        "the median of class and sex": lambda rows: filled(rows, ["pclass", "sex"]),
    }
    table = {}
    for way, treat in ways.items():
        fits = {formula: br.Model(formula, treat(train)).mle() for formula in (ADDITIVE, RICHER)}
        rows = treat(test)
        plain, rich = (fit.predict(rows).label == rows.survived for fit in fits.values())
        logs = br.compare(fits, rows).scores.loc[RICHER, ["log_score_diff", "log_score_diff_se"]]
        table[way] = (len(rows), plain.mean(), rich.mean(), *paired(rich, plain), *logs)
    found = pd.DataFrame(table, ["n", "plain", "rich", "lead", "se", "log", "log_se"]).T
    first, sure = found.iloc[0], (found.lead.abs() > 2 * found.se).sum()
    page.heading("Does the richer model overfit?")
    page.say(f"""An earlier analysis of this split said so, with accuracies of 74.6% for the richer
        model and 76.1% for the additive one. With the true test outcomes, the richer model's lead
        runs from {found.lead.min():+.0f} to {found.lead.max():+.0f} passengers, depending on what
        stands in for a missing age. It exceeds two standard errors in {sure or "none"} of these
        {len(found)} cases. Without the missing ages, its probabilities are
        {judged(first.log, first.log_se)}: the log score differs by {first.log:+.3f}
        (se {first.log_se:.3f}). {
        "These rows do not show that it overfits."
        if (found.lead > -2 * found.se).all() and (found.log > -2 * found.log_se).all()
        else "So there are signs that it overfits."
    }""")
    shown = [
        (f"{r.n:.0f}", f"{r.plain:.1%}", f"{r.rich:.1%}", f"{r.lead:+.0f} ({r.se:.1f})")
        for r in found.itertuples()
    ]
    names = ["passengers", "additive", "richer", "lead (se)"]
    page.table(pd.DataFrame(shown, found.index, names), "missing ages")


def training_size(page, train, test):
    train, test = train.dropna(subset="age"), test.dropna(subset="age")
    records = []
    for size in SIZES:
        for seed in range(REPEATS):
            model = br.Model(ADDITIVE, train.sample(size, random_state=seed))
            post = model.sample(seed=seed)
            chances = {"predictive": post.predict(test)["mean"], "plug-in": plugged_in(post, test)}
            with suppress(br.InputError):  # separated outcomes have no MLE
                chances["MLE"] = model.mle().predict(test)["mean"]
            records.append({"size": size} | {k: log_loss(p, test) for k, p in chances.items()})
    losses = pd.DataFrame(records).set_index("size")
    gains = losses[["MLE", "plug-in"]].sub(losses.predictive, axis=0).groupby("size")
    mean, error, lost = gains.mean(), gains.sem(), losses.MLE.isna().groupby("size").sum()
    figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
    for name, label in (("MLE", "the MLE"), ("plug-in", "the posterior means, plugged in")):
        ax.errorbar(SIZES, mean[name], 2 * error[name], marker="o", label=f"over {label}")
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xscale="log", xlabel="training passengers", ylabel="gain in test log loss, ± 2 se")
    ax.set_xticks(SIZES, SIZES)
    ax.minorticks_off()
    ax.legend(frameon=False)
    small, large = SIZES[0], SIZES[-1]
    page.heading("When the posterior pays")
    page.say(f"""The additive model is fitted to {REPEATS} random training sets of each size. With
        {small} passengers no MLE exists in {lost[small]} of them, because some line separates the
        survivors from the rest; in the others the posterior predictive lowers the test log loss by
        {mean.MLE[small]:.3f} (se {error.MLE[small]:.3f}). With {large} passengers the gain is
        {mean.MLE[large]:.4f} (se {error.MLE[large]:.4f}). It
        {"shrinks" if mean.MLE[large] < mean.MLE[small] else "does not shrink"} as the rows grow.
        Against the posterior's own means, plugged in, averaging over the draws gains
        {mean["plug-in"][small]:.3f} at the smallest size, counting all {REPEATS} sets.""")
    page.figure(figure, "training-size", "The gain from the posterior against the training size")


def main():
    page = Page(
        "titanic", "Titanic: one model, three answers", command_line(__doc__).parse_args().out
    )
    data = br.datasets.titanic()
    train, test = data[data.split == "train"], data[data.split == "test"]
    model = br.Model(ADDITIVE, train)
    the_data(page, train, test)
    two_models(page, train, model.mle(), br.Model(RICHER, train).mle())
    fits = three_answers(page, model, test)
    single_passengers(page, train, fits["posterior"])
    test_scores(page, train, test, fits)
    richer_or_not(page, train, test)
    training_size(page, train, test)
    page.save()


if __name__ == "__main__":
    main()
