"""Parsing a condition such as `price < 50 and brand in (Acme, 'Big Co')`. It is only ever data, never code.

condition   = conjunction {"or" conjunction}
conjunction = term {"and" term}
term        = "not" term | "(" condition ")" | test
test        = column
            | column ("=" | "!=" | "<" | "<=" | ">" | ">=") value
            | column ["not"] ("in" list | "contains" value | "between" value "and" value)
            | column "is" ["not"] "empty"
"""

import re
from dataclasses import dataclass
from typing import NoReturn

from aghe.errors import AgheError

MAX_LENGTH = 10_000
MAX_DEPTH = 30
MAX_TESTS = 100

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<quoted>'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`)
      | (?P<symbol><=|>=|==|!=|<>|&&|\|\||[<>=!&|()\[\],])
      | (?P<word>[^\s<>=!&|()\[\],'"`]+)
    )""",
    re.VERBOSE,
)
# Other spellings, as SQL and pandas have them.
_SYNONYMS = {"==": "=", "<>": "!=", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "null": "empty"}
_KEYWORDS = {"and", "or", "not", "in", "is", "contains", "between"}
ORDERINGS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Value:
    """A value as it was written. Only one that is not `quoted` can be read as a number or as true or false."""

    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Comparison:
    """`operator` is "in", "contains" or one of ORDERINGS; or, with no values, "true" or "empty"."""

    column: str
    operator: str
    values: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Not:
    condition: "Condition"


@dataclass(frozen=True)
class All:
    conditions: tuple["Condition", ...]


@dataclass(frozen=True)
class AnyOf:
    conditions: tuple["Condition", ...]


Condition = Comparison | Not | All | AnyOf


def parse_condition(text: str, source: str = "--where") -> Condition:
    """The condition that `text` states. `source` names the option or key that it came from, for messages."""
    if len(text) > MAX_LENGTH:
        raise AgheError(f"{source} may have up to {MAX_LENGTH:,} characters, not {len(text):,}. For ids, use --among.")
    return _Parser(text, source).parse()


@dataclass(frozen=True)
class _Token:
    kind: str  # "quoted", "symbol", "word", or "end" after the last.
    text: str

    @property
    def meaning(self) -> str:
        """What it says as a keyword or operator. Quoted text is never one."""
        if self.kind == "quoted":
            return ""
        return _SYNONYMS.get(self.text.lower(), self.text.lower())


class _Parser:
    """Recursive descent, with a method for each line of the grammar."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text.strip()
        self._source = source
        self._tokens = self._split()
        self._position = 0
        self._tests = 0

    def parse(self) -> Condition:
        condition = self._condition(depth=0)
        if self._next.kind != "end":
            self._expected('"and" or "or"', advice="Put quotes round a value or column name with spaces in it.")
        return condition

    def _condition(self, depth: int) -> Condition:
        options = [self._conjunction(depth)]
        while self._accept("or"):
            options.append(self._conjunction(depth))
        return options[0] if len(options) == 1 else AnyOf(tuple(options))

    def _conjunction(self, depth: int) -> Condition:
        terms = [self._term(depth)]
        while self._accept("and"):
            terms.append(self._term(depth))
        return terms[0] if len(terms) == 1 else All(tuple(terms))

    def _term(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            self._refuse(f"it is nested more than {MAX_DEPTH} deep.")
        if self._accept("not"):
            return Not(self._term(depth + 1))
        if self._accept("("):
            condition = self._condition(depth + 1)
            self._require(")")
            return condition
        return self._test()

    def _test(self) -> Condition:
        self._tests += 1
        if self._tests > MAX_TESTS:
            self._refuse(f'it has more than {MAX_TESTS} comparisons. For many values of one column, use "in (...)".')
        column = self._value("a column").text
        if self._accept("="):
            return Comparison(column, "in", (self._value(),))
        if self._accept("!="):
            return Not(Comparison(column, "in", (self._value(),)))
        for operator in ORDERINGS:
            if self._accept(operator):
                return Comparison(column, operator, (self._value(),))
        if self._accept("is"):
            negated = self._accept("not")
            self._require("empty")
            return Not(Comparison(column, "empty")) if negated else Comparison(column, "empty")
        if self._accept("not"):
            return Not(self._worded_test(column) or self._expected('"in", "contains" or "between"'))
        if self._next.meaning in ("and", "or", ")") or self._next.kind == "end":
            return Comparison(column, "true")
        advice = "Put quotes round a column name with spaces in it."
        return self._worded_test(column) or self._expected("a comparison, such as =, < or in", advice)

    def _worded_test(self, column: str) -> Condition | None:
        if self._accept("in"):
            return Comparison(column, "in", self._list())
        if self._accept("contains"):
            return Comparison(column, "contains", (self._value(),))
        if self._accept("between"):
            lowest = Comparison(column, ">=", (self._value(),))
            self._require("and")
            return All((lowest, Comparison(column, "<=", (self._value(),))))
        return None

    def _list(self) -> tuple[Value, ...]:
        closing = {"(": ")", "[": "]"}.get(self._next.meaning)
        if closing is None:
            self._expected("a list, such as (red, blue)", advice="To ask if a list cell holds a value, use COLUMN = X.")
        self._position += 1
        values = [self._value()]
        while self._accept(",") and self._next.meaning != closing:
            values.append(self._value())
        self._require(closing)
        return tuple(values)

    def _value(self, what: str = "a value") -> Value:
        token = self._next
        if token.kind == "quoted":
            quote = token.text[0]
            value = Value(token.text[1:-1].replace(2 * quote, quote), quoted=True)
        elif token.kind == "word" and token.meaning not in _KEYWORDS:
            value = Value(token.text)
        else:
            self._expected(what)
        self._position += 1
        return value

    def _split(self) -> list[_Token]:
        tokens = []
        position = 0
        while position < len(self._text):
            found = _TOKEN.match(self._text, position)
            if found is None:
                self._refuse("a quote is not closed.")
            tokens.append(_Token(str(found.lastgroup), found[0].strip()))
            position = found.end()
        return [*tokens, _Token("end", "")]

    @property
    def _next(self) -> _Token:
        return self._tokens[self._position]

    def _accept(self, meaning: str) -> bool:
        if self._next.meaning != meaning:
            return False
        self._position += 1
        return True

    def _require(self, meaning: str) -> None:
        if not self._accept(meaning):
            self._expected(f'"{meaning}"')

    def _expected(self, what: str, advice: str = "") -> NoReturn:
        if self._next.kind == "end":
            self._refuse(f"it ends where {what} should follow.")
        self._refuse(f'expected {what}, but found "{self._next.text:.40}". {advice}'.rstrip())

    def _refuse(self, cause: str) -> NoReturn:
        raise AgheError(f'{self._source} "{self._text:.100}" cannot be read: {cause}')
