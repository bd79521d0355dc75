"""What the start of any component is made of: its milestones, its phases, its warnings, its end."""

from collections import Counter
from collections.abc import Iterator, Sequence

from klog2otel.records.provenance import Quote, Writer
from klog2otel.records.starts import Milestone, Outcome, Phase, Progress, Start

Plan = Sequence[tuple[str, Milestone]]  # each phase, and the milestone that ends it

BEGAN_AGAIN = "the process began again"
WAS_STOPPED = "the process was stopped"

# Older releases log no line between these two phases. The second is short, so it goes unnamed.
_ONE_NAME = {"install APIs and prepare to serve": "install APIs"}
_MAX_WARNINGS = 200
_MAX_ALIKE = 10


class Starting:
    """One start, while its lines are still coming."""

    def __init__(self, first: Quote, writer: Writer) -> None:
        self._first, self._writer, self.last_ns = first, writer, first.time_ns
        self.reached: dict[Milestone, int] = {}
        self._interruption: str | None = None  # it was stopped, or began again
        self._death: Quote | None = None
        self._warnings: list[Quote] = []
        self._alike: Counter[str] = Counter()
        self._unshown = 0

    def _note(self, line: Progress) -> None:
        """One noisy source must not crowd out the line that explains the trouble. So the second
        half of the room for warnings is kept for source lines that have printed fewer than ten."""
        self.last_ns = max(self.last_ns, line.quote.time_ns)
        if line.quote.severity == "I":
            return
        room = _MAX_WARNINGS if self._alike[line.caller] < _MAX_ALIKE else _MAX_WARNINGS // 2
        if line.quote.severity == "F" or len(self._warnings) < room:
            self._alike[line.caller] += 1
            self._warnings.append(line.quote)
        else:
            self._unshown += 1

    def _start(self, plan: Plan, outcome: Outcome, end_ns: int) -> Start:
        end_ns = max(end_ns, self._first.time_ns)
        error = self._death.text if self._death else f"{self._interruption} before it was ready"
        return Start(
            writer=self._writer,
            first=self._first,
            end_ns=end_ns,
            outcome=outcome,
            error=error if outcome == "failed" else None,
            death=self._death,
            phases=list(self._phases(plan, end_ns, outcome in ("failed", "unfinished"))),
            warnings=[quote for quote in self._warnings if quote.time_ns <= end_ns],
            unshown_warnings=self._unshown,
        )

    def _phases(self, plan: Plan, end_ns: int, is_stuck: bool) -> Iterator[Phase]:
        """Phases that no milestone divides become one."""
        start_ns, names = self._first.time_ns, []
        for index, (name, milestone) in enumerate(plan):
            names.append(name)
            finished = milestone in self.reached
            if not finished and any(later in self.reached for _, later in plan[index + 1 :]):
                continue
            end = min(max(self.reached.get(milestone, end_ns), start_ns), end_ns)
            if end > start_ns or (is_stuck and not finished):
                label = " and ".join(names)
                yield Phase(_ONE_NAME.get(label, label), start_ns, end, finished)
            if not finished:
                break
            start_ns, names = end, []
