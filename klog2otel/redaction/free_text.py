"""Errors, log lines and SQL, in which names and ordinary words are mixed."""

import re
from collections.abc import Callable

from klog2otel.common.klog_format import DAY_OF_MONTH, MONTH, SEVERITY, TIME_OF_DAY
from klog2otel.common.times import DURATION
from klog2otel.readers.blocks.grammar import DATE
from klog2otel.redaction.names import IPV6, PORT, UUID, WORD, Names
from klog2otel.redaction.paths import Paths, is_key
from klog2otel.redaction.vocabulary import SQL_WORDS, has_common_parts, is_common

_QUOTE = r'\\{0,7}"'  # each logger that passes an error on escapes its quotes again
_PATH = r"(?:[\w./:@%+~-]{0,2000}[\w/])?"
_CLOCK = rf"{TIME_OF_DAY}(?:\.\d{{1,9}})?(?:Z|[+-]\d\d:\d\d)?"
_QUANTITY = rf"\d{{1,19}}(?:[KMGT]i?B?)?|{DURATION}|0x[0-9a-f]{{1,16}}|v\d+\.\d+\.\d+"
_MEASURE = r"(?i:size|count|bytes|revision|rev|index|term|code|status|limit)"

_HARMLESS = "|".join(
    (
        rf"\b(?i:audit-?id)(?:{_QUOTE})?[=:] ?(?:{_QUOTE})?{UUID}(?![\w-])",
        rf"(?:\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?|{DATE}|{_CLOCK})(?![.:@%+-]?\w)",
        rf"{SEVERITY}{MONTH}{DAY_OF_MONTH}(?= {TIME_OF_DAY})",
        r"\bm=[+-]\d{1,12}\.\d{1,9}(?![\w.])",  # Go's monotonic clock
        r"\\[nt]",
    )
)
_PIECES = re.compile(
    "|".join(
        (
            rf"(?P<address>{IPV6})",
            rf"(?P<harmless>{_HARMLESS}|{PORT})",
            r'(?P<measure>(?<=[\w-]{3}=")\d{1,19}(?="))',
            rf"(?P<url>/apis?/{_PATH}(?:\?[\w.=&%+,~-]{{0,2000}}\w)?)",
            rf"(?P<range_end>(?<=range_end:){_QUOTE}/{_PATH}|(?<=range_end:)/{_PATH})",
            rf"(?P<path>(?:(?<![\w/])|(?=/registry/))/(?=\w){_PATH})",
            rf"(?P<user>\bsystem:\w{_PATH})",
            rf"(?P<quoted>(?<=[\"'])[\w.:@-]{{1,253}}(?<!:)(?={_QUOTE}(?!:\S)|'))",  # no JSON key
            rf"(?P<word>{WORD})",
        )
    )
)
_IS_QUANTITY = re.compile(_QUANTITY).fullmatch
_IS_DURATION = re.compile(DURATION).fullmatch
_ENDS_IN_MEASURE = re.compile(rf'{_MEASURE}="$').search
_WORDS = re.compile(rf"{IPV6}|{WORD}")
_SQL_PIECES = re.compile(rf"'(?P<literal>[^']*)'?|(?P<key>/\w{_PATH})|{IPV6}|{WORD}")


class FreeText:
    def __init__(self, names: Names, paths: Paths) -> None:
        self._names, self._paths = names, paths
        self._by_piece: dict[str | None, Callable[[re.Match[str]], str]] = {
            "address": lambda match: names.name(match[0]),
            "harmless": lambda match: match[0],
            "measure": self._measure,
            "url": lambda match: paths.url(match[0]),
            "range_end": self._range_end,
            "path": lambda match: (paths.key if is_key(match[0]) else paths.url)(match[0]),
            "user": lambda match: names.user(match[0]),
            "quoted": self._quoted,
            "word": self._unquoted,
        }

    def text(self, text: str) -> str:
        return _PIECES.sub(lambda match: self._by_piece[match.lastgroup](match), text)

    def words(self, text: str) -> str:
        """Each word by the vocabulary alone, whatever stands around it."""
        return _WORDS.sub(lambda match: self._word(match[0]), text)

    def sql(self, statement: str) -> str:
        return _SQL_PIECES.sub(self._sql_piece, statement)

    def _word(self, word: str) -> str:
        return word if is_common(word) or _IS_QUANTITY(word) else self._names.name(word)

    def _unquoted(self, match: re.Match[str]) -> str:
        word, text, (start, end) = match[0], match.string, match.span()
        if text.endswith("/", 0, start) or text.startswith("/", end):
            return self._paths.segment(word)
        is_setting = text.endswith("--", 0, start) or text.startswith("=", end)
        return word if is_setting and has_common_parts(word) else self._word(word)

    def _quoted(self, match: re.Match[str]) -> str:
        """Errors quote names, and a name may be a common word or a number, but has no capital."""
        value = match[0]
        if value != value.lower():
            return self.text(value)
        return value if _IS_DURATION(value) else self._names.name(value)

    def _measure(self, match: re.Match[str]) -> str:
        """A quoted number, whose key tells whether it is a size or perhaps a name."""
        before = match.string[max(match.start() - 20, 0) : match.start()]
        return match[0] if _ENDS_IN_MEASURE(before) else self._names.name(match[0])

    def _range_end(self, match: re.Match[str]) -> str:
        quote, slash, key = match[0].partition("/")
        return quote + self._paths.range_end(slash + key)

    def _sql_piece(self, match: re.Match[str]) -> str:
        piece, value = match[0], match["literal"] or match["key"]
        if value and value not in SQL_WORDS:
            return piece.replace(value, self._paths.key(value), 1)
        is_kept = piece.startswith("'") or SQL_WORDS.issuperset(piece.lower().split("."))
        return piece if is_kept or piece.isdecimal() else self._names.name(piece)
