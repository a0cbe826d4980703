"""A kernel written as text, such as "RBF + Periodic(period=fixed(1)) * RBF". It is never evaluated.

sum      = product {"+" product}
product  = factor {"*" factor}
factor   = number [unit] | name ["(" [argument {"," argument}] ")"] | "(" sum ")"
argument = [name "="] (sum | word | "[" argument {"," argument} "]")
"""

import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from difflib import get_close_matches
from inspect import isabstract
from typing import Any, NamedTuple

from gpevidence import kernels
from gpevidence.checks.arrays import LARGEST
from gpevidence.kernels.base import Kernel
from gpevidence.parameters import Parameter

LONGEST, DEEPEST = 2000, 20

KERNELS: dict[str, type[Kernel]] = {
    name: kind
    for name in kernels.__all__
    if isinstance(kind := getattr(kernels, name), type)
    and issubclass(kind, Kernel)
    and not isabstract(kind)
    and name not in ("Formula", "Stationary", "Sum", "Product")
}
_CALLS: dict[str, Callable[..., Any]] = {
    **{name.casefold(): kind for name, kind in KERNELS.items()},
    "parameter": Parameter,
    "fixed": lambda value: Parameter(value, fixed=True),
}
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7}
_DAYS |= {"month": 365.25 / 12, "year": 365.25}
_TAKE_WORDS = ("columns", "name", "metric")
_TOKEN = re.compile(
    r"""(?P<number>-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)
    |(?P<name>[^\W\d][\w.]*)
    |(?P<quoted>"[^"]*"|'[^']*')
    |(?P<sign>\S)""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str | None
    text: str
    place: int


def parse_kernel(text: str, column: Callable[[str], str] = str) -> Kernel:
    """Names may be in any case. `column` gives the data's own name for one that is written."""
    if len(text) > LONGEST:
        raise ValueError(f"The kernel has {len(text):,} characters. The limit is {LONGEST:,}.")
    return _Parser(text, column).whole()


class _Mistake(ValueError):
    """One whose message already shows the place."""


class _Parser:
    def __init__(self, text: str, column: Callable[[str], str]) -> None:
        self._text, self._column, self._depth = text, column, 0
        tokens = [
            _Token(match.lastgroup, match[0], match.start()) for match in _TOKEN.finditer(text)
        ]
        self._left = [_Token("end", "", len(text.rstrip())), *reversed(tokens)]

    def whole(self) -> Kernel:
        first, kernel = self._next, self._sum()
        if self._next.kind != "end":
            raise self._unexpected("+ or *")
        if not isinstance(kernel, Kernel):
            raise self._mistake(first, "This is a value, not a kernel. Write one, such as RBF.")
        return kernel

    @property
    def _next(self) -> _Token:
        return self._left[-1]

    def _take(self, sign: str) -> _Token | None:
        return self._left.pop() if self._next.text == sign else None

    def _mistake(self, token: _Token, problem: str) -> _Mistake:
        start = max(token.place - 60, 0)
        shown = re.sub(r"[\s\x00-\x1f]", " ", self._text[start : start + 90])
        return _Mistake(
            f"The kernel cannot be read at character {token.place + 1}. {problem}\n"
            f"    {shown}\n    {' ' * (token.place - start)}^"
        )

    def _unexpected(self, wanted: str) -> _Mistake:
        found = "the text ends" if self._next.kind == "end" else f"it has {self._next.text!r}"
        return self._mistake(self._next, f"It needs {wanted} here, but {found}.")

    @contextmanager
    def _blaming(self, token: _Token) -> Iterator[None]:
        """Point at this token if the library refuses what it stands for."""
        try:
            yield
        except (TypeError, ValueError, ArithmeticError) as error:
            problem = re.sub(r"(\w+\.__init__|<lambda>)\(\)", token.text, str(error))
            raise self._mistake(token, f"{problem.rstrip('.')}.".replace("?.", "?")) from None

    @contextmanager
    def _inside(self, opening: _Token, closing: str, others: str) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise self._mistake(opening, f"Brackets can be nested at most {DEEPEST} deep.")
        yield
        if self._next.kind == "end":
            raise self._mistake(opening, f"This bracket is never closed. Add a {closing}.")
        if not self._take(closing):
            raise self._unexpected(f"{others} or {closing}")
        self._depth -= 1

    def _sum(self) -> Any:
        return self._chain("+", operator.add, lambda: self._chain("*", operator.mul, self._factor))

    def _chain(self, sign: str, join: Callable[[Any, Any], Any], part: Callable[[], Any]) -> Any:
        left = part()
        while token := self._take(sign):
            right = part()
            with self._blaming(token):
                left = join(*(float(x) if isinstance(x, int) else x for x in (left, right)))
        return left

    def _factor(self) -> Any:
        if opening := self._take("("):
            with self._inside(opening, ")", "+, *"):
                return self._sum()
        if self._next.kind == "number":
            return self._number()
        if self._next.kind != "name":
            raise self._unexpected("a kernel or a number")
        token = self._left.pop()
        if (call := _CALLS.get(name := token.text.casefold().replace("_", ""))) is None:
            close = [_CALLS[each].__name__ for each in get_close_matches(name, _CALLS, 1)]
            hint = f"Did you mean {close[0]}? " if close and close[0] in KERNELS else ""
            raise self._mistake(
                token,
                f"{token.text!r} is not a kernel. {hint}Choose from {', '.join(KERNELS)}. A column "
                "is named as in RBF(columns=age).",
            )
        values, named = self._arguments()
        with self._blaming(token):
            return call(*values, **named)

    def _number(self) -> float | timedelta:
        token = self._left.pop()
        if (size := abs(float(token.text))) and not 1 / LARGEST <= size <= LARGEST:
            raise self._mistake(token, f"Keep numbers from {1 / LARGEST} to {LARGEST} in size.")
        if (days := _DAYS.get(self._next.text.casefold().removesuffix("s"))) is None:
            whole = token.text.isdigit() and len(token.text) < 16
            return int(token.text) if whole else float(token.text)
        self._left.pop()
        with self._blaming(token):
            return timedelta(float(token.text) * days)

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        values: list[Any] = []
        named: dict[str, Any] = {}
        if opening := self._take("("):
            with self._inside(opening, ")", "a comma"):
                for token in self._entries(")"):
                    if token.kind == "name" and self._left[-2].text == "=":
                        del self._left[-2:]
                        if (key := token.text.casefold()) in named:
                            raise self._mistake(token, f"{key} is given twice.")
                        named[key] = self._value(key)
                    elif named:
                        raise self._mistake(
                            token,
                            "A value after a named one needs a name too. Several values go in "
                            "square brackets, as in columns=[a, b].",
                        )
                    else:
                        values.append(self._value(""))
        return values, named

    def _entries(self, closing: str) -> Iterator[_Token]:
        """The first token of each entry between commas, for the caller to read from."""
        while self._next.text not in (closing, ""):
            yield self._next
            if not self._take(","):
                return

    def _value(self, key: str) -> Any:
        for start, end in [("[", "]"), ("(", ")")][: 1 + (key in ("bounds", "columns"))]:
            if opening := self._take(start):
                with self._inside(opening, end, "a comma"):
                    return [self._value(key) for _ in self._entries(end)]
        token = self._next
        if key in _TAKE_WORDS and token.kind in ("name", "quoted"):
            self._left.pop()
            word = token.text[1:-1] if token.kind == "quoted" else token.text
            with self._blaming(token):
                return self._column(word) if key == "columns" else word
        if key in ("ard", "fixed"):
            if token.text.casefold() not in ("true", "false"):
                raise self._unexpected("true or false")
            return self._left.pop().text.casefold() == "true"
        return self._sum()
