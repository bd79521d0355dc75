"""Interpreter settings for the processes that klog2otel owns. The API leaves its host's alone."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Spans hold no cycles, so looking for them at the usual rate is wasted time."""
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)  # or Python searches every object once more as it ends
