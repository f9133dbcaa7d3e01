"""Run one command, and turn whatever stops it into one line and an exit code."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from bayesreg.cli.arguments import parser
from bayesreg.errors import InputError

_MODULES = dict.fromkeys(["fit", "cv", "compare", "demo"], "commands") | {"predict": "predicting"}


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 if the input is refused and 130 on Ctrl-C. Bad usage exits with 2."""
    words = sys.argv[1:] if argv is None else argv
    arguments = parser(words).parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            home = import_module(f"bayesreg.cli.{_MODULES.get(arguments.command, 'publishing')}")
            getattr(home, arguments.command)(arguments)
            sys.stdout.flush()
    except InputError as error:
        return _fail(as_options(str(error), vars(arguments)), 1)
    except MemoryError:
        return _fail("out of memory. Use fewer rows, columns or draws.", 1)
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python must not flush into the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(str(error), 1)
    return 0


def as_options(message: str, known: Any) -> str:
    """Spell the Python arguments in a message, such as event='ill', as this command's options."""

    def respell(match: re.Match[str]) -> str:
        name, value = match.groups()
        value = "" if value == "True" else value
        return (
            f"--{name.replace('_', '-')}{' ' * bool(value)}{value}" if name in known else match[0]
        )

    return re.sub(r"(?<=[ (])([a-z][a-z1_]+)=(True|['\w]?)", respell, " " + message)[1:]


def _fail(message: str, code: int) -> int:
    print(f"bayesreg: error: {_one_line(message)}", file=sys.stderr)
    return code


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"bayesreg: warning: {_one_line(str(message))}", file=sys.stderr)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)
