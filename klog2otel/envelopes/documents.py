"""Exports that are one JSON document: an array of records, or an API's answer around one.

The document is never held whole. Containers are stepped into, and each record is decoded alone.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from klog2otel.common.escapes import QUOTED_TEXT, unescaped
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.common.times import split_stamp
from klog2otel.envelopes import structured
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler

_WINDOWS = (4 << 10, 64 << 10, MAX_ENTRY_BYTES)
_OPENING = re.compile(r'(?:[^\n]*\n){0,5}?\s*(\[\s*[\[{"\]]|\{\s*")')
_KUBERNETES_LIST = re.compile(r'"kind": "\w*List"')  # cluster-info dump: objects, then logs
_TOKEN = re.compile(
    r'(?P<value>\{\s*"|\[\s*(?:"|[0-9]{10}|\{\s*"field"))'
    rf'|"(?P<string>{QUOTED_TEXT})"'
    r'|(?<=\n)(?P<plain>[^\s{}\[\]",][^\n]*)'
)
_DECODER = json.JSONDecoder(strict=False)


def is_document(sample: str) -> bool:
    opening = _OPENING.match(sample)
    if not opening or structured.LOG_TEXT.search(sample, 0, opening.start(1)):
        return False
    first_line = sample[opening.start(1) :].partition("\n")[0]
    try:
        value = orjson.loads(first_line)
    except orjson.JSONDecodeError:
        spans_lines = len(first_line) < 16 or "\n" not in sample[opening.start(1) :]
        is_array = first_line.startswith(("[{", "[["))
        return (spans_lines or is_array) and not _KUBERNETES_LIST.search(sample, 0, 200)
    return isinstance(value, list) or (_holds_records(value) and not structured.has_message(value))


def lines(texts: Iterable[str], peeler: Peeler) -> Iterator[Line]:
    shared: dict[str, Any] = {}  # labels that stand once for the records after them
    for number, value in _values(texts):
        line = Line("", number, peeler.origin)
        record = _as_record(value) if isinstance(value, list) else value
        if isinstance(record, str):
            line.text = record
        elif "auditID" in record:
            line.fields = record
        elif not structured.unpack({**shared, **record}, line, peeler.partials, holds_block=True):
            if isinstance(value, dict) and (told := _labels_in(value)):
                shared = told
            continue
        if not line.held and peeler.peel(line):
            yield line
    yield from peeler.leftovers()


def _labels_in(value: dict[str, Any]) -> dict[str, Any]:
    return {key: text for key, text in value.items() if structured.role_of(key)}


def _as_record(row: list[Any]) -> dict[str, Any]:
    """Loki's `[time, line]`, a Log Analytics row, or CloudWatch's `[{field, value}, ...]`."""
    if all(isinstance(cell, dict) for cell in row):
        return {str(cell.get("field")): cell.get("value") for cell in row}
    stamps = [c for c in row if isinstance(c, str | int) and len(str(c)) < 40 and split_stamp(c)]
    texts = [c for c in row if isinstance(c, str) and c not in stamps]
    logs = [text for text in texts if structured.LOG_TEXT.search(text)]
    message = "\n".join(logs) or (max(texts, key=len) if stamps and texts else None)
    return {"message": message, "time": stamps[0] if stamps else None}


def _holds_records(value: Any, depth: int = 0) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return (
        isinstance(value, dict)
        and depth < 4
        and "auditID" not in value
        and any(_holds_records(item, depth + 1) for item in value.values())
    )


def _values(texts: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Records, labels and stray log text, each with the line on which it begins."""
    buffer, position, number = "\n", 0, 0
    source = iter(texts)
    exhausted = False
    while True:
        if not exhausted and len(buffer) - position < MAX_ENTRY_BYTES:
            parts, size = [buffer[position:]], 0
            while size < MAX_ENTRY_BYTES and not exhausted:
                parts.append(next(source, ""))
                size += len(parts[-1])
                exhausted = not parts[-1]
            buffer, position = "".join(parts), 0
        token = _TOKEN.search(buffer, position)
        start, end = token.span() if token else (len(buffer), len(buffer))
        number += buffer.count("\n", position, start)
        if token is None and exhausted:
            return
        if token and token["value"]:
            value, end = _decode(buffer, start)
            if (
                isinstance(value, dict)
                and _holds_records(value)
                and not structured.has_message(value)
            ):
                value, end = {k: v for k, v in value.items() if isinstance(v, str)}, start + 1
            if value is not None:
                yield number, value
        elif token and (token["plain"] or structured.LOG_TEXT.search(token["string"])):
            yield number, token["plain"] or unescaped(token["string"])
        number += buffer.count("\n", start, end)
        position = end


def _decode(buffer: str, start: int) -> tuple[Any, int]:
    """The value at `start` and its end; or None and the next position, to step into it."""
    for size in _WINDOWS:
        window = buffer[start : start + size]
        try:
            value, length = _DECODER.raw_decode(window)
        except json.JSONDecodeError as error:
            ran_out = error.msg.startswith("Unterminated") or error.pos > len(window) - 8
            if not ran_out or len(window) < size:
                break
        except (RecursionError, ValueError):
            return None, start + len(window) // 8 + 1
        else:
            return value, start + length
    return None, start + 1
