"""Reading logs that are still being written."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator

from klog2otel.common.ticks import TICK, TICK_SECONDS, Tick
from klog2otel.pipeline.inputs import Input, paths_and_streams
from klog2otel.pipeline.live_run import LiveRun
from klog2otel.records.kinds import Conclusion
from klog2otel.sources.source import OnFault, Source
from klog2otel.sources.tailing import interruptible
from klog2otel.sources.watching import Watch


def followed(
    run: LiveRun, inputs: list[Input], on_fault: OnFault, stop: threading.Event
) -> Iterator[Conclusion]:
    """Each log in turn, until its next tick. A round of turns takes TICK_SECONDS."""
    closed = False
    turns: deque[Iterator[Conclusion | Tick]] = deque()

    def ended() -> bool:
        return closed or stop.is_set()

    def add(logs: Iterable[Iterable[Source]]) -> None:
        turns.extend(run.ticking(parts, lambda: TICK_SECONDS / len(turns)) for parts in logs)

    paths, streams = paths_and_streams(inputs)
    watch = Watch(paths, on_fault, ended)
    try:
        add(watch.first_logs())
        add([interruptible(stream, ended)] for stream in streams)
        while turns or watch.may_find_more:
            if turns:
                yield from _take_turn(turns)
            else:
                stop.wait(TICK_SECONDS)
            add(watch.new_logs())
    finally:
        closed = True
        for turn in turns:
            if isinstance(turn, Generator):
                turn.close()
    yield from run.finish()


def _take_turn(turns: deque[Iterator[Conclusion | Tick]]) -> Iterator[Conclusion]:
    """The first log goes to the back at its tick, and leaves at its end."""
    for record in turns[0]:
        if record is TICK:
            turns.rotate(-1)
            return
        yield record
    turns.popleft()
