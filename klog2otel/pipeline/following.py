"""Reading logs that are still being written."""

import threading
from collections.abc import Iterator

from klog2otel.model import Trace
from klog2otel.pipeline.run import Run
from klog2otel.sources.live import TICK_SECONDS, incarnations
from klog2otel.sources.source import Source


def followed(run: Run, sources: list[Source], stop: threading.Event) -> Iterator[Trace]:
    """Each source in turn, until its next tick."""
    wait = TICK_SECONDS / max(len(sources), 1)
    turns = [
        run.ticking([incarnations(source, stop) if source.rereadable else [source]], wait)
        for source in sources
    ]
    while turns:
        turn = turns.pop(0)
        for trace in turn:
            if trace is None:
                turns.append(turn)
                break
            yield trace
    yield from run.finish()
