"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Container
from typing import Any, NoReturn

from bayesreg.version import __version__

PRIOR_NAMES = "weak, gaussian, laplace, elastic-net, horseshoe, flat"
DATA = "a CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file, or a folder of Parquet files"
EXAMPLES = {
    "fit": 'fit trial.csv "y ~ ." --prior laplace --lam cv --method map --save lasso.nc',
    "predict": "predict lasso.nc new.csv --keep id --output predictions.csv",
    "cv": 'cv trial.csv "y ~ ." --prior laplace',
    "compare": "compare lasso.nc posterior.nc --test test.csv",
    "report": "report posterior.nc --data trial.csv --output report.html",
    "validate": "validate lasso.nc --data trial.csv --seed 1 --plot validation.png",
    "table": 'table posterior.nc --data trial.csv --label "bmi=Body mass index" -o table2.docx',
    "methods": "methods posterior.nc --data trial.csv",
    "equation": "equation lasso.nc",
    "demo": "demo",
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesreg: error: {' '.join(message.split())}. See '{self.prog} --help'.\n")


def parser(words: Container[str] = EXAMPLES) -> Parser:
    """Only the commands among these `words` get their options, which take a while to build."""
    top = Parser(
        prog="bayesreg",
        description="Bayesian regression: the MLE, ridge, LASSO and the posterior from one model.",
        epilog="examples:\n" + "\n".join(f"  bayesreg {line}" for line in EXAMPLES.values()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"bayesreg {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose, usage, groups in (
        ("fit", "fit a model", "DATA FORMULA", (_data, _fit, _model, _sampler, _reading)),
        ("predict", "predict new rows from a saved fit", "FIT DATA", (_predict, _reading)),
        ("cv", "cross-validate lambda", "DATA FORMULA", (_data, _cv, _model, _reading)),
        (
            "compare",
            "score saved fits, or one model's MLE, MAP and posterior",
            "(FIT ... | DATA FORMULA)",
            (_compare, _model, _sampler, _reading),
        ),
        ("report", "write the HTML report of a saved fit", "FIT", (_report, _reading)),
        ("validate", "validate a saved fit", "FIT", (_validate, _training, _level, _reading)),
        ("table", "tabulate saved fits", "FIT ...", (_table, _for_paper, _reading)),
        ("methods", "describe a saved fit", "FIT", (_saved_fit, _for_paper, _reading)),
        ("equation", "write out a saved fit's prediction", "FIT", (_saved_fit,)),
        ("demo", "fit and compare three models of the Titanic data", "", (_report_option,)),
    ):
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            usage=" ".join(filter(None, ["%(prog)s", usage, "[options]"])),
            epilog=f"example:\n  bayesreg {EXAMPLES[name]}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        if name not in ("cv", "methods", "equation"):
            command.add_argument(
                "--overwrite", action="store_true", help="replace even a file of another kind"
            )
        for add in groups if name in words else ():
            add(command)
    return top


def model_options(arguments: Namespace) -> list[str]:
    """Those of the given options that describe a model."""
    _model(bare := Parser())
    defaults = vars(bare.parse_args([]))
    return [f"--{k.replace('_', '-')}" for k, x in defaults.items() if getattr(arguments, k) != x]


def _data(command: Parser) -> None:
    command.add_argument("data", metavar="DATA", help=DATA)
    command.add_argument(
        "formula", metavar="FORMULA", help='such as "y ~ age + sex" or "y ~ . - id"'
    )


def _fit(command: Parser) -> None:
    add = command.add_argument
    methods = ("mle", "map", "posterior")
    add("--method", choices=methods, default="posterior", help="default: posterior")
    add("--reml", action="store_true", help="with --method mle: REML for group-level sds")
    add("--firth", action="store_true", help="with --method mle: Firth's correction")
    add("--se", choices=("model", "robust"), help="with --method mle: robust is the sandwich")
    add("--cluster", metavar="COLUMN", help="with --method mle: cluster-robust errors")
    add("--save", metavar="FILE", help="save the fit, without the training rows")
    add("--save-rows", action="store_true", help="with --save: store the training rows too")
    add("--save-groups", action="store_true", help="with --save: store group labels and effects")
    _report_option(command)
    add = command.add_argument_group("questions").add_argument
    add("--hypothesis", action="append", default=[], metavar="TEXT", help='such as "dose > 0"')
    add("--contrast", metavar="COLUMN", help="compare the mean of y between its levels")
    add("--by", action="append", metavar="COLUMN", help="within each of its subgroups")
    add("--at", **_PAIRS, help="with another predictor at this value")
    add("--contrast-scale", default="difference", metavar="SCALE", help="or ratio, odds_ratio")
    add("--threshold", type=float, help="the probability that the contrast passes this")


def _report_option(command: Parser) -> None:
    command.add_argument("--report", metavar="FILE", help="write an HTML report")


def _predict(command: Parser) -> None:
    _saved_fit(command)
    add = command.add_argument
    add("data", metavar="DATA", help=DATA)
    add(
        "-o", "--output", metavar="FILE", help="write a .csv, .tsv or .parquet file; - for CSV here"
    )
    add(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy a column, such as an ID"
    )
    _level(command)
    add(
        "--groups",
        choices=("observed", "new", "typical"),
        default="observed",
        help="a known group's own effect (the default), a new group's, or none",
    )
    add("--time", type=float, help="Surv(): the chance of no event by this time")
    add("--back-transform", action="store_true", help="for log(y) and the like: in the units of y")
    add("--threshold", type=float, help="label as the event above this probability (default: 0.5)")


def _cv(command: Parser) -> None:
    command.add_argument(
        "--score", help="such as auc, mae or misclassification (default: deviance)"
    )
    command.add_argument("--lams", type=_numbers, metavar="X,Y,...", help="the lambdas to try")


def _compare(command: Parser) -> None:
    add = command.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="saved fits; or a data file and a formula")
    add(
        "--test", metavar="FILE", help="rows to score on (default: leave training rows out in turn)"
    )
    add("--test-where", **_PAIRS, help="as --where, for the test rows")
    _training(command)
    _report_option(command)


def _report(command: Parser) -> None:
    _saved_fit(command)
    add = command.add_argument
    add("-o", "--output", metavar="FILE", help="default: the name of FIT, ending in .html")
    _training(command)


def _saved_fit(command: Parser) -> None:
    command.add_argument("fit", metavar="FIT", help="a file from 'bayesreg fit --save'")


def _training(command: Parser) -> None:
    command.add_argument("--data", metavar="FILE", help="the training rows, if they were not saved")


def _level(command: Parser) -> None:
    command.add_argument("--level", type=float, default=0.95, help="of intervals (default: 0.95)")


def _validate(command: Parser) -> None:
    _saved_fit(command)
    add = command.add_argument
    add("--test", metavar="FILE", help="new rows (default: bootstrap the training rows)")
    add("--test-where", **_PAIRS, help="as --where, for the new rows")
    add("--groups", default="observed", help="for new rows: observed, new or typical")
    add("--rounds", type=int, metavar="N", help="bootstrap samples (default: 200; 500 of new rows)")
    add("--seed", type=int, metavar="N", help="gives the same result again")
    add("--time", type=float, help="Surv(): judge the risk of an event by this time")
    add("--plot", metavar="FILE", help="write the curves as .png, .pdf or .svg")


def _table(command: Parser) -> None:
    add = command.add_argument
    add("fits", nargs="+", metavar="FIT", help="files from 'bayesreg fit --save'")
    add("-o", "--output", metavar="FILE", help="write a .docx, .html, .tex, .md or .csv file")
    add("--title", default="", help="the table's caption")


def _for_paper(command: Parser) -> None:
    _training(command)
    _level(command)
    command.add_argument(
        "--label",
        type=lambda text: tuple(map(str.strip, text.partition("=")[::2])),
        action="append",
        default=[],
        metavar="NAME=TEXT",
        help="what to call a variable or term; repeatable",
    )


def _model(command: Parser) -> None:
    add = command.add_argument_group("model").add_argument
    add("--family", help="such as poisson (default: logistic for two values, else linear)")
    add("--event", metavar="LABEL", help="the class whose probability is modelled")
    add("--order", nargs="+", metavar="LABEL", help="ordinal: the outcome's labels, lowest first")
    add("--reference", metavar="CLASS", help="multinomial: the class to compare the others with")
    add("--weights", metavar="COLUMN", help="a weight for each row")
    add(
        "--weights-are",
        choices=("frequencies", "sampling"),
        help="default: frequencies if they are whole numbers",
    )
    add("--offset", metavar="COLUMN", help="added to the linear predictor")
    add("--trials", metavar="COLUMN", help="binomial: the trials of each row")
    add("--ties", choices=("efron", "breslow"), help="Surv(): default efron")
    add("--time", type=float, help="Surv(): the time of predictions, contrasts and scores")
    add("--df", type=float, help="robust: degrees of freedom (default: 4)")
    add("--sigma", type=float, help="a known residual scale")
    add = command.add_argument_group("missing values").add_argument
    add("--impute", action="store_const", const=True, help="keep rows that lack predictors")
    add("--impute-using", action="append", metavar="COLUMN", help="impute from this column too")
    add("--imputations", type=int, metavar="N", help="default: 20 to 100, as the gaps require")
    add("--impute-seed", type=int, metavar="N", help="seed of the imputations (default: 0)")
    add = command.add_argument_group("prior on the slopes").add_argument
    add("--prior", help=f"{PRIOR_NAMES} (default: weak for the posterior, else gaussian)")
    add(
        "--lam",
        type=number_or_word,
        help="a number, cv or cv-1se (default: learned from the data)",
    )
    add("--scale", type=float, help="in place of --lam: the prior's scale")
    add("--loc", type=float, help="gaussian: the prior's mean")
    add("--l1-ratio", type=_numbers, metavar="X[,Y...]", help="elastic-net: the LASSO's share")
    add("--relevant", type=float, help="horseshoe: how many predictors you expect to matter")
    add("--slab", type=number_or_word, help="horseshoe: a number, auto or none")
    add("--grouped", action="store_const", const=True, help="shrink each term's columns together")
    add(
        "--term-prior",
        action="append",
        default=[],
        metavar="TERM=PRIOR",
        help="in the units of the data: gaussian(LOC, SCALE), laplace(LOC, SCALE) or flat",
    )
    add(
        "--group-prior",
        action="append",
        default=[],
        metavar="NAME=PRIOR",
        help="half-normal(SCALE) or half-cauchy(SCALE) for sds; corr(FACTOR)=lkj(ETA)",
    )
    add("--focus", action="append", metavar="TERM", help="the effect in question: never shrunk")
    factor: dict[str, Any] = _PAIRS | {"metavar": "TERM=X"}
    add("--penalty-factor", **factor, help="0 leaves a term unpenalised")
    add("--no-standardize", action="store_true", help="put the prior on the raw predictors")
    add("--folds", metavar="K|COLUMN", help="a count, or a column of fold labels (default: 10)")
    add("--cv-seed", type=int, metavar="N", help="seed of the folds (default: 0)")


def _sampler(command: Parser) -> None:
    add = command.add_argument_group("sampling").add_argument
    add("--seed", type=int, metavar="N", help="gives the same draws again")
    add("--draws", type=int, metavar="N", help="for each chain (default: until converged)")
    add("--chains", type=int, metavar="N", help="default: as suits the engine")
    add("--engine", default="auto", help="auto, native or pymc")


def _reading(command: Parser) -> None:
    add = command.add_argument_group("reading the data").add_argument
    add("--where", **_PAIRS, help="use only these rows, as in split=train")
    add(
        "--sep", type=lambda sep: "\t" if sep in ("tab", r"\t") else sep, help="a character, or tab"
    )
    add("--imputed-by", metavar="COLUMN", help="numbers the stacked tables imputed elsewhere")
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", help="if not UTF-8, UTF-16 or Windows-1252")
    add("--header", type=int, metavar="ROW", help="the row of column names, counted from 1")
    add(
        "--missing",
        action="append",
        metavar="[COLUMN=]TOKEN",
        help="what means missing; repeatable",
    )
    add(
        "--skip-rows",
        type=int,
        action="append",
        default=[],
        metavar="ROW",
        help="a row of the file to leave out; repeatable",
    )
    add("--text", action="append", default=[], metavar="COLUMN", help="keep a column as written")
    add("--sheet", help="the sheet of a workbook")
    add("--no-labels", action="store_true", help="SPSS and Stata: codes in place of value labels")


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.rpartition("=")
    if not (name and sign):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected numbers between commas, not {text!r}") from None


_PAIRS: dict[str, Any] = {"type": _pair, "action": "append", "metavar": "COLUMN=VALUE"}
