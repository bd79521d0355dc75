"""One task, wherever it runs: read, ask which spans are new, send those, say so."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from klog2otel.batch.identity import trace_key
from klog2otel.batch.sinks import Sink, encoding_for, sink_for
from klog2otel.batch.tasks import Ask, Begin, Claim, Outcome, Piece, Sent, Task
from klog2otel.delivery.answers import Tally
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.errors import DeliveryError, OutputError
from klog2otel.model import Span, Trace
from klog2otel.otlp.batches import ByResource, Encoding, batch_sized, batches, trace_encoder
from klog2otel.pipeline.presenter import Presenter
from klog2otel.pipeline.run import Run
from klog2otel.pipeline.selection import selected
from klog2otel.records.kinds import Traced
from klog2otel.report import Notice, Report

_RECENT_SECONDS = 300  # a file changed since then may still be growing
_MAX_SAMPLES = 64


class _Encoded(NamedTuple):
    spans: ByResource[bytes]
    piece: Piece
    root: Span


def work(task: Task, ask: Ask) -> Outcome:
    def notify(notice: Notice) -> None:
        ask(notice)

    ask(Begin())
    outcome = Outcome(Report(on_notice=notify))
    report, samples = outcome.report, _Samples()
    growing = {f.name for f in task.files if abs(time.time() - (f.modified or 0)) < _RECENT_SECONDS}
    presenter = Presenter(task.settings, Servers())
    run = Run(task.settings, report, presenter.servers, growing)
    sources = [file.source() for file in task.files]
    records = selected(run.conclusions(sources), task.settings, report)
    traces = (presenter.trace(record) for record in records if isinstance(record, Traced))
    try:
        with closing(sink_for(task)) as sink:
            pieces = _pieces(traces, encoding_for(task), samples)
            for group in batch_sized(pieces, lambda item: item.spans, task.max_batch_spans):
                outcome.spans += sum(item.piece[2] for item in group)
                if not _send_what_is_new(group, sink, ask, report.bytes_read):
                    outcome.stopped = True
                    break
    except (DeliveryError, OutputError) as error:
        outcome.fatal = str(error)
    outcome.withheld, outcome.samples = run.withheld, samples.joined()
    report.on_notice, report.notices = None, []
    return outcome


def _send_what_is_new(group: list[_Encoded], sink: Sink, ask: Ask, bytes_read: int) -> bool:
    grant = ask(Claim([item.piece for item in group], bytes_read))
    if grant is None:
        return False
    new = [item for item, wanted in zip(group, grant.wanted, strict=True) if wanted]
    if new:
        time.sleep(grant.wait_seconds)
        tally = Tally()
        for batch in batches(item.spans for item in new):
            sink.put(batch, tally)
        start, end = min(i.root.start_ns for i in new), max(i.root.end_ns for i in new)
        ask(Sent(tally.rejected, tally.reason, start, end))
    return True


def _pieces(
    traces: Iterable[Trace], encoding: Encoding[bytes], samples: "_Samples"
) -> Iterator[_Encoded]:
    encode = trace_encoder(encoding)
    for trace in traces:
        root = trace.spans[0]
        key = trace_key(trace.trace_id, root.start_ns)
        samples.add(key)
        whole = "klog.incomplete" not in root.attributes
        if root.attributes["klog.kind"] == "trace":
            count = len(trace.spans)
            yield _Encoded(encode(trace), (key, count * 2 + whole, count), root)
            continue
        for span in trace.spans:
            own_key = key if span is root else key + bytes.fromhex(span.span_id)
            rank = whole if span is root else "klog.inferred" not in span.attributes
            alone = encode(replace(trace, spans=[span]))
            yield _Encoded(alone, (own_key, int(rank), 1), root)


class _Samples:
    """Evenly spaced trace keys, with the first and the last: a full store drops the oldest."""

    def __init__(self) -> None:
        self._kept: list[bytes] = []
        self._last = b""
        self._seen, self._stride = 0, 1

    def add(self, key: bytes) -> None:
        if self._seen % self._stride == 0:
            self._kept.append(key)
            if len(self._kept) >= _MAX_SAMPLES:
                self._kept, self._stride = self._kept[::2], self._stride * 2
        self._seen += 1
        self._last = key

    def joined(self) -> bytes:
        return b"".join(dict.fromkeys([*self._kept, self._last]))
