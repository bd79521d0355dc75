"""What a printed name and its fields mean, and the Operation that a timed block becomes."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import structs

from klog2otel.common.json_text import to_json
from klog2otel.common.limits import MAX_FIELD_BYTES, MAX_FIELDS
from klog2otel.common.text import shortened
from klog2otel.readers.blocks import roles
from klog2otel.readers.blocks.draft import Block
from klog2otel.readers.blocks.grammar import NO_ERROR, split_fields
from klog2otel.readers.requests import MAX_ERROR_LENGTH, failure_kind, request_name, request_of
from klog2otel.readers.writers import Writers
from klog2otel.records.operations import (
    Direction,
    Failure,
    Level,
    Operation,
    Role,
    Step,
    StorageAccess,
    Subject,
)
from klog2otel.records.provenance import Place
from klog2otel.report import Notice

_ITEM_BYTES = 200  # what an item takes beside its line, which is held as text and as values
LARGE = 2000  # characters; such fields are not remembered, and such a line takes no short cut

# Apart from their audit id most requests repeat, and so does the work of reading their fields.
# The two groups are the fields before the id, and the id.
AUDIT_ID = r"((?:accept:[^:]*+(?<=,audit-id)|audit-id):)([0-9a-f-]{36}+)(?=,[a-z][\w-]*+:(?!//))"
_AUDIT_ID = re.compile(AUDIT_ID, re.ASCII).match
_IS_UUID = re.compile("[0-9a-f-]{36}").fullmatch


def operation_of(
    block: Block, writers: Writers, notify: Callable[[Notice], None], keeps_text: bool
) -> Operation:
    items, root, place = block.items, block.items[0], Place(block.file, block.line_numbers[0])
    for item in items:
        subject = item.subject
        if subject.truncated:
            message = f"Trace[{block.number}] has fields past the limits; they are shortened"
            notify(Notice("warning", message, place.file, place.line))
        if subject.printed_name == "About to write a response" and item is not root:
            request = items[item.parent].subject.request
            if request and request.verb == "Get":
                item.subject = (_as_read if subject.is_large else _small_as_read)(subject)
        if subject.failure:
            item.failure, holder = subject.failure, item.parent
            while holder >= 0 and items[holder].failure is None:
                items[holder].failure, holder = subject.failure, items[holder].parent
    return Operation(
        root.subject,
        root.start_ns,
        root.end_ns,
        root.parent,
        root.printed_ms,
        root.inferred,
        root.audit_id,
        root.failure,
        evidence="block",
        writer=writers.of_block(block, root.subject),
        place=place,
        steps=items[1:],
        number=block.number,
        damage=block.damage,
        lines=list(zip(block.line_numbers, block.lines, strict=True)) if keeps_text else (),
        size=_ITEM_BYTES * len(items) + 2 * sum(map(len, block.lines)),
    )


def printed_item(
    level: Level, name: str, fields: str, parent: int, times_ns: tuple[int, int], ms: int | None
) -> Step:
    """A block's header, one of its steps, or a nested trace."""
    audit = _AUDIT_ID(fields)
    subject = printed_subject(level, name, audit[1] + fields[audit.end() :] if audit else fields)
    audit_id = audit[2] if audit else subject.fields.get("audit-id")
    return Step(subject, *times_ns, parent, ms, audit_id=audit_id)


def nested_subject(name: str, text: str) -> tuple[Subject, str | None]:
    """And the id that ends a webhook call's fields. Without that, such calls repeat too."""
    before, key, uid = text.partition(",UID:")
    if key and _IS_UUID(uid) and not before.startswith("UID:"):
        subject = small_subject("nested", name, before + key)
        if "UID" in subject.fields:
            return subject, uid
    return small_subject("nested", name, text), None


def printed_subject(level: Level, printed_name: str, text: str) -> Subject:
    if len(text) < LARGE:
        return small_subject(level, printed_name, text)
    fields = _fields_of(text)
    fitted = _within_limits(fields)
    subject = _subject_of(level, printed_name, fitted)
    return structs.replace(subject, truncated=fitted is not fields, is_large=True)


def _subject_of(level: Level, printed_name: str, fields: dict[str, str]) -> Subject:
    name = roles.general_name(printed_name)
    role = roles.role_of(name)
    calls_out = name.endswith(" etcd3") or (name.startswith("Call ") and name.endswith(" webhook"))
    direction: Direction = "client" if level != "step" and calls_out else "internal"
    url = roles.url_of(printed_name, fields) or ""
    request = None
    if level != "step" and name in roles.REQUEST_METHODS:
        request = request_of(name, roles.REQUEST_METHODS[name], url, fields)
        name = _one_copy(request_name(request))
        direction = "server" if level == "trace" else direction
    elif url:
        request = request_of("", roles.REQUEST_METHODS.get(name), url, fields)
    made_by, is_webhook = roles.VERBS_OF_CALL.get(name), role is Role.WEBHOOK
    if is_webhook:
        made_by = roles.VERBS_OF_ADMISSION.get(fields.get("operation", ""), made_by)
    key = fields.get("key")
    return Subject(
        level,
        printed_name,
        name,
        fields,
        direction,
        role,
        request,
        StorageAccess(not name.startswith(("List", "Get")), key) if key else None,
        _failure_of(level, printed_name, fields),
        printed_name in roles.SUCCESS_STEPS,
        made_by,
        fields.get("webhook", "") if is_webhook else "",
        fields.get("resource", "") if is_webhook else "",
        _object_kind(printed_name, fields) if made_by else "",
        "verb" in fields or "key" in fields,
    )


@lru_cache(maxsize=4096)
def small_subject(level: Level, printed_name: str, text: str) -> Subject:
    fields = _fields_of(text)
    fields = dict(zip(map(_one_copy, fields), map(_one_copy, fields.values()), strict=True))
    return _subject_of(level, _one_copy(printed_name), fields)


# Most keys and values come again and again. One copy of each takes less memory and less disk.
_one_copy = lru_cache(maxsize=512)(str)


def forget_subjects() -> None:
    """Free their memory, once all logs have been read."""
    small_subject.cache_clear()


def _fields_of(text: str) -> dict[str, str]:
    """Of a repeated key, the first. Text with no key has the empty key."""
    fields: dict[str, str] = {}
    for key, value in split_fields(text):
        fields.setdefault(key, value)
    return fields


def _as_read(subject: Subject) -> Subject:
    """In a Get, `About to write a response` really times the read before it."""
    return structs.replace(subject, name=roles.STORAGE_READ, role=Role.IMPLIED_READ)


_small_as_read = lru_cache(maxsize=16)(_as_read)


def _object_kind(printed_name: str, fields: dict[str, str]) -> str:
    go_type = fields.get("type") or printed_name.partition("*")[2]
    return go_type.rpartition(".")[2].lower().removesuffix("list")


def _failure_of(level: Level, printed_name: str, fields: dict[str, str]) -> Failure | None:
    error = fields.get("err", "")
    if error in NO_ERROR:
        error = fields.get("error", "")
    if error in NO_ERROR:
        if level != "step" or not printed_name.endswith(" failed"):
            return None
        error = printed_name
    error = shortened(error, MAX_ERROR_LENGTH)
    return Failure(failure_kind(error), error)


def _within_limits(fields: dict[str, str]) -> dict[str, str]:
    if len(fields) > MAX_FIELDS:
        fields = dict(list(fields.items())[:MAX_FIELDS])
    length = MAX_FIELD_BYTES - 1024
    while len(to_json(fields)) > MAX_FIELD_BYTES:
        fields = {key: shortened(value, length) for key, value in fields.items()}
        length = length * 3 // 4
    return fields
