"""House prices from floor area: a line, curves, overfitting, and the prior that cures it."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from page import Page, command_line, judged

import bayesreg as br

SMALLEST, LARGEST = 700, 3000  # square feet
FEW, REPEATS = 36, 50
LINE = "price ~ area"
# Powers of an area that runs from -1 to 1, so that no power dwarfs the others.
POLYNOMIAL = "price ~ poly((area - 1850) / 1150, 10, raw=True)"
BASES = {"line": LINE, "parabola": "price ~ poly(area, 2)", "spline": "price ~ bs(area, df=6)"}
AREA, PRICE = "floor area (square feet)", "price (thousand dollars)"


def scatter(rows, size):
    figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
    ax.plot(rows.area, rows.price, ".", color="grey", markersize=size)
    ax.set(xlabel=AREA, ylabel=PRICE)
    return figure, ax


def rmse(fit, rows):
    return np.sqrt(((fit.predict(rows)["mean"] - rows.price) ** 2).mean())


def within(rows, train):
    return rows[rows.area.between(train.area.min(), train.area.max())]


def line_and_curves(page, train, test):
    fits = {name: br.Model(formula, train).mle() for name, formula in BASES.items()}
    slope, test = fits["line"].summary().loc["area"] * 1000, within(test, train)
    scores = br.compare(fits, test).scores
    figure, ax = scatter(train, 2)
    for (name, fit), line in zip(fits.items(), ("-", "--", "-."), strict=True):
        ax.plot(fit.predict_along("area")["mean"], line, label=name, linewidth=2)
    ax.legend(frameon=False)
    page.heading("A line, and basis functions")
    page.say(f"""Fitted to {len(train):,} sales, a line adds {slope.estimate:.0f} dollars for each
        square foot (95% interval {slope.lower:.0f} to {slope.upper:.0f}). A curve is still a linear
        model, in functions of the area. On the other sales the line's root mean squared error
        (RMSE) is {scores.rmse["line"]:.1f}. The spline's is {scores.rmse["spline"]:.1f}, which is
        {judged(-scores.rmse_diff["spline"], scores.rmse_diff_se["spline"])}.""")
    page.figure(figure, "bases", "A line, a parabola and a spline")


def four_fits(few):
    model = br.Model(POLYNOMIAL, few, prior=br.Gaussian())
    fits = {"line, MLE": br.Model(LINE, few).mle(), "degree 10, MLE": model.mle()}
    return fits | {"degree 10, ridge": model.map(), "degree 10, posterior": model.sample(seed=1)}


def typical_errors(houses, repeats):
    errors = []
    for seed in range(repeats):
        few = houses.sample(FEW, random_state=seed)
        rest = within(houses.drop(index=few.index), few).sample(200, random_state=seed)
        errors.append({name: rmse(fit, rest) for name, fit in four_fits(few).items()})
    return pd.DataFrame(errors).median()


def overfitting(page, houses):
    few, repeats = houses.sample(FEW, random_state=1), 20
    fits, rest = four_fits(few), within(houses.drop(index=few.index), few)
    errors = pd.DataFrame(
        {k: (rmse(f, few), rmse(f, rest)) for k, f in fits.items()}, ["seen", "new"]
    ).T
    errors["typical"] = typical_errors(houses, repeats)
    line, mle, _, post = errors.new
    figure, ax = scatter(few, 7)
    curve = fits["degree 10, posterior"].predict_along("area")
    ax.fill_between(
        curve.index, curve.mean_lower, curve.mean_upper, color="#0072B2", alpha=0.2, lw=0
    )
    ax.plot(curve["mean"], color="#0072B2", label="posterior mean, with 95% interval")
    ax.plot(fits["degree 10, ridge"].predict_along("area")["mean"], "k:", label="ridge")
    wild = fits["degree 10, MLE"].predict_along("area", np.linspace(*curve.index[[0, -1]], 400))
    ax.plot(wild["mean"], "--", color="#D55E00", label="maximum likelihood")
    ax.set(ylim=(0, 1.4 * few.price.max()), title=f"A polynomial of degree 10 on {FEW} houses")
    ax.legend(loc="upper left")
    page.heading("Overfitting, and its cure")
    page.say(f"""On {FEW} houses, the MLE of a polynomial of degree 10 has an RMSE of
        {errors.seen["degree 10, MLE"]:.0f}, against the line's {errors.seen["line, MLE"]:.0f}. On
        {len(rest):,} other houses in the same range of areas it has {mle:,.0f}, against {line:.0f}.
        With the same columns and a Gaussian prior of learned scale, the posterior has {post:.0f}:
        {
        "the prior cures the overfitting"
        if post < min(mle, 1.15 * line)
        else "the prior does not make up for the needless terms"
    }. The table's last column is the median
        over {repeats} such samples.""")
    page.figure(figure, "overfitting", "The MLE swings, and the posterior does not")
    page.table(errors.set_axis(["RMSE, fitted houses", "other houses", "typically"], axis=1), "fit")


def bias_and_variance(page, houses):
    lams = np.geomspace(100, 1e-4, 25)
    areas = houses.area.quantile(np.linspace(0.05, 0.95, 50)).to_frame()
    truth = br.Model(BASES["spline"], houses).mle().predict(areas)["mean"].to_numpy()
    powers = np.vander((areas.area - 1850) / 1150, 11, increasing=True)
    samples = (houses.sample(FEW, random_state=seed) for seed in range(REPEATS))
    curves = np.array([br.Model(POLYNOMIAL, few).path(lams).coef @ powers.T for few in samples])
    bias, variance = (
        ((curves.mean(axis=0) - truth) ** 2).mean(axis=1),
        curves.var(axis=0).mean(axis=1),
    )
    best = np.argmin(bias + variance)
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ax.loglog(lams, bias, "--", label="squared bias")
    ax.loglog(lams, variance, ":", label="variance")
    ax.loglog(lams, bias + variance, "k", label="their sum")
    ax.set(xlabel="lambda", ylabel="squared error of the curve")
    ax.legend(frameon=False)
    page.heading("Bias and variance")
    page.say(f"""Ridge is fitted to {REPEATS} samples of {FEW} houses, and compared over the middle
        nine tenths of the areas with a spline through all sales. At lambda = {lams[-1]:g} the
        curves' variance is {variance[-1]:,.0f} and their squared bias {bias[-1]:,.0f}. At
        {lams[0]:g} these are {variance[0]:,.0f} and {bias[0]:,.0f}. The sum is least,
        {bias[best] + variance[best]:,.0f}, at lambda = {lams[best]:.2g}.""")
    page.figure(figure, "bias-variance", "Squared bias and variance against lambda")


def gradient_descent(page, train):
    model, steps = br.Model(LINE, train), 60
    least = model.mle().deviance / (2 * len(train))
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    outcomes = {}
    for rate, marker in zip((0.01, 0.1, 0.5, 1.95, 2.1), "os^Dv", strict=True):
        try:
            with warnings.catch_warnings(action="ignore", category=br.ConvergenceWarning):
                costs = model.mle("gd", learning_rate=rate, max_iter=steps).cost_history
        except br.InputError as error:
            costs = error.cost_history
        left = (costs - least) / (costs[0] - least)
        ax.plot(left, marker=marker, markevery=5, markersize=4, label=f"rate {rate}")
        outcomes[rate] = f"is within a millionth after {np.argmax(left < 1e-6)} steps"
        if left[-1] >= 1e-6:
            outcomes[rate] = f"has {left[-1]:.2g} left after {steps} steps"
        if left[-1] > 1:
            outcomes[rate] = "diverges, and is stopped with an error"
    ax.set(xlabel="step", ylabel="share of the excess cost that is left")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    page.heading("Gradient descent")
    page.say("""`mle("gd", learning_rate=...)` finds the line by stepping downhill. A small rate
        crawls. A large one overshoots the minimum on every step, and past some rate it lands higher
        than it began. The default solver needs no rate.""")
    page.figure(figure, "descent", "The cost at each step, for five learning rates")
    page.table(pd.DataFrame({"the excess cost": outcomes}), "rate")


def coverage(fit, rows):
    lower, upper = fit.predictive(rows).interval()
    return (lower <= rows.price) & (rows.price <= upper)


def bands(page, houses, train, test):
    shares = {}
    for size in (8, FEW):
        runs = []
        for seed in range(REPEATS):
            few = houses.sample(size, random_state=seed)
            model, rest = (
                br.Model(LINE, few),
                houses.drop(index=few.index).sample(100, random_state=seed),
            )
            runs.append(
                [coverage(fit, rest).mean() for fit in (model.mle(), model.sample(seed=seed))]
            )
        shares[f"{size} houses, {REPEATS} times"] = np.mean(runs, axis=0)
    model = br.Model(LINE, train)
    post = model.sample(seed=1)
    shares[f"{len(train):,} houses"] = [coverage(fit, test).mean() for fit in (model.mle(), post)]
    table = pd.DataFrame(shares, ["plug-in", "posterior predictive"]).T
    figure = br.Model(LINE, houses.sample(8, random_state=1)).sample(seed=1).plot_band("area")
    figure.axes[0].set(xlabel=AREA, ylabel=PRICE)
    page.heading("Predictive bands")
    page.say(f"""A plug-in band treats the fitted line and its sigma as known. The posterior
        predictive band also carries their uncertainty. After 8 houses, as in the figure, 95% bands
        hold {table.iloc[0, 0]:.1%} and {table.iloc[0, 1]:.1%} of other sales; after {len(train):,}
        they hold {table.iloc[-1, 0]:.1%} and {table.iloc[-1, 1]:.1%}.""")
    page.figure(figure, "band", "The predictive band and the plug-in band after 8 houses")
    page.table(table.map("{:.1%}".format), "fitted to")

    logged = br.Model("price ~ log(area)", train.assign(price=np.log(train.price))).sample(seed=1)
    third = pd.qcut(test.area, 3, ["small", "middling", "large"])
    held = {
        "price": coverage(post, test),
        "log price": coverage(logged, test.assign(price=np.log(test.price))),
    }
    by_size = pd.DataFrame(held).groupby(third, observed=True).mean()
    off = (by_size - 0.95).abs().max()
    closer = "closer" if off["log price"] < off.price else "no closer"
    page.say(f"""A right average can hide wrong parts. The band has nearly one width, and it holds
        {by_size.price["small"]:.0%} of the small houses and {by_size.price["large"]:.0%} of the
        large ones. `diagnostics()` says: "{post.diagnostics().checks["spread"].finding}" A line in
        the logs of price and area comes {closer} to 95% in its worst third.""")
    page.table(by_size.map("{:.1%}".format), "houses")


def main():
    folder = command_line(__doc__).parse_args().out
    page = Page("houses", "House prices: curves, overfitting and bands", folder)
    sales = br.datasets.houses()
    houses = sales[sales.area.between(SMALLEST, LARGEST)].assign(
        price=lambda rows: rows.price / 1000
    )
    page.say(f"""The data are De Cock's {len(sales):,} house sales in Ames, Iowa, from the R package
        modeldata. This study takes the {len(houses):,} with {SMALLEST} to {LARGEST:,} square feet.
        Prices and errors are in thousands of dollars.""")
    train = houses.sample(frac=0.5, random_state=1)
    test = houses.drop(index=train.index)
    line_and_curves(page, train, test)
    overfitting(page, houses)
    bias_and_variance(page, houses)
    gradient_descent(page, train)
    bands(page, houses, train, test)
    page.save()


if __name__ == "__main__":
    main()
