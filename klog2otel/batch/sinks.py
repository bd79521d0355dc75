"""Where a worker puts its batches."""

import os
from hashlib import blake2b
from typing import TYPE_CHECKING, Protocol

from klog2otel.batch.tasks import Task
from klog2otel.common.files import written_whole
from klog2otel.delivery.receiver import GRPC, Receiver
from klog2otel.delivery.retrying import Rejections, Retrier
from klog2otel.otlp import as_json, as_protobuf
from klog2otel.otlp.batches import Batch, Encoding

if TYPE_CHECKING:
    from klog2otel.delivery.over_grpc import GrpcPoster
    from klog2otel.delivery.over_http import HttpPoster

_PATIENCE_SECONDS = 120  # a receiver's restart


class Sink(Protocol):
    encoding: Encoding

    def put(self, batch: Batch, rejections: Rejections) -> None: ...
    def close(self) -> None: ...


def sink_for(task: Task) -> Sink:
    if task.receiver:
        return _Endpoint(task.receiver, task.receiver_has_answered)
    return _Folder(task.folder)


class _Folder:
    """A file's name is a hash of its content, so a batch that comes twice is there once."""

    encoding: Encoding = as_json

    def __init__(self, folder: str | None) -> None:
        self._folder = folder  # None in a dry run

    def put(self, batch: Batch, rejections: Rejections) -> None:
        if self._folder:
            content = as_json.request(batch.groups.items())
            name = f"{blake2b(content, digest_size=12).hexdigest()}.jsonl"
            with written_whole(os.path.join(self._folder, name)) as file:
                file.write(content)

    def close(self) -> None:
        """No file stays open."""


class _Endpoint:
    encoding: Encoding = as_protobuf

    def __init__(self, receiver: Receiver, has_answered: bool) -> None:
        self._poster = _poster_for(receiver)
        self._retrier = Retrier(receiver, _PATIENCE_SECONDS)
        self._retrier.has_answered |= has_answered
        self._largest_bytes = 1 << 62

    def put(self, batch: Batch, rejections: Rejections) -> None:
        spans, answer = batch.span_count, None
        if batch.size <= self._largest_bytes or spans == 1:
            payload = as_protobuf.request(batch.groups.items())
            answer = self._retrier.until_answered(lambda: self._poster.post(payload), spans > 1)
        if answer:
            rejections.add(answer, spans)
            return
        self._largest_bytes = min(self._largest_bytes, batch.size * 3 // 4)
        for half in batch.halves():
            self.put(half, rejections)

    def close(self) -> None:
        self._poster.close()


def _poster_for(receiver: Receiver) -> "GrpcPoster | HttpPoster":
    if receiver.protocol == GRPC:
        from klog2otel.delivery.over_grpc import GrpcPoster

        return GrpcPoster(receiver)
    from klog2otel.delivery.over_http import HttpPoster

    return HttpPoster(receiver)
