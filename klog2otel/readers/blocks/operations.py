"""A timed block becomes an Operation, with one step for each printed item."""

import re
from collections.abc import Callable

from klog2otel.readers.blocks.subjects import as_read, printed_subject
from klog2otel.readers.blocks.timed import Block
from klog2otel.readers.writers import Writers
from klog2otel.records.operations import Operation, Step
from klog2otel.records.provenance import Place
from klog2otel.report import Notice

_AUDIT_ID = re.compile(
    r"((?:accept:[^:]*,|)audit-id:)([0-9a-f-]{36})(,[a-z][\w-]*:(?!//).*)", re.ASCII | re.DOTALL
).match
_ITEM_BYTES = 400  # what an item takes beside its fields, which are held as text and as values


def operation_of(block: Block, writers: Writers, notify: Callable[[Notice], None]) -> Operation:
    steps: list[Step] = []
    size = 0
    for item in block.items:
        fields = item.fields
        size += _ITEM_BYTES + 2 * len(fields)
        # Apart from their audit id most requests repeat, and so does the work of reading them.
        if audit := fields and _AUDIT_ID(fields):
            before, audit_id, after = audit.groups()
            subject = printed_subject(item.level, item.name, before + after)
        else:
            subject = printed_subject(item.level, item.name, fields)
            audit_id = subject.fields.get("audit-id")
        if subject.truncated:
            message = f"Trace[{block.number}] has fields past the limits; they are shortened"
            notify(Notice("warning", message, block.file, block.lines[0][0]))
        if item.name == "About to write a response" and steps:
            request = steps[item.parent].subject.request
            subject = as_read(subject) if request and request.verb == "Get" else subject
        step = Step(
            subject,
            item.start_ns,
            item.end_ns,
            item.parent,
            item.printed_ms,
            item.inferred,
            audit_id,
            subject.failure,
        )
        steps.append(step)
        if step.failure:
            _fail_ancestors(step, steps)
    root = steps.pop(0)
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
        place=Place(block.file, block.lines[0][0]),
        steps=steps,
        number=block.number,
        damage=block.damage,
        lines=block.lines,
        size=size,
    )


def _fail_ancestors(step: Step, steps: list[Step]) -> None:
    index = step.parent
    while index >= 0 and steps[index].failure is None:
        steps[index].failure = step.failure
        index = steps[index].parent
