"""Kubernetes 1.19 to 1.21 print every item's seconds as 00. The lengths give them back."""

from collections.abc import Sequence

from klog2otel.common.times import DAY, MINUTE, MS, SECOND
from klog2otel.readers.blocks.draft import Row

_SLACK = 3 * MS


def restored(
    rows: Sequence[Row], parents: Sequence[int], printed: Sequence[int], total_ns: int
) -> tuple[list[int], set[int]]:
    """Each row's time after the block's start, and the rows for which several seconds fit.

    Hidden steps are short, so of several the earliest is taken.
    """
    still_to_come = dict.fromkeys(parents, 0)
    for row, parent in zip(rows, parents, strict=True):
        still_to_come[parent] += _step_length(row)
    floors = {0: 0}
    moments, guessed = [], set()
    for index, (row, parent, at) in enumerate(zip(rows, parents, printed, strict=True)):
        still_to_come[parent] -= _step_length(row)
        minute = (at + MINUTE) % DAY - MINUTE
        low = floors[parent] + _step_length(row) - _SLACK
        high = total_ns - still_to_come[parent] + _SLACK
        fitting = [t for t in range(minute, minute + MINUTE, SECOND) if low <= t <= high]
        if row.is_nested:  # its milliseconds run to the block's end
            near = total_ns - row.length_ns
            moment = floors[index + 1] = min(fitting or [at], key=lambda t: abs(t - near))
        else:
            moment = floors[parent] = fitting[0] if fitting else at
            if len(fitting) > 1:
                guessed.add(index)
        moments.append(moment)
    return moments, guessed


def _step_length(row: Row) -> int:
    return max(row.length_ns, 0) if row.mark == "---" else 0
