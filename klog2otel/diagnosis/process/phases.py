"""The stretches between a start's milestones."""

from collections.abc import Mapping, Sequence

from klog2otel.records.starts import Milestone, Phase

Plan = Sequence[tuple[str, Milestone]]  # each phase, and the milestone that ends it

# Older releases log no line between these two phases. The second is short, so it goes unnamed.
_ONE_NAME = {"install APIs and prepare to serve": "install APIs"}


def phases_of(
    plan: Plan, reached: Mapping[Milestone, int], start_ns: int, end_ns: int, stuck: bool
) -> list[Phase]:
    """Phases that no milestone divides become one."""
    phases, names = [], []
    for index, (name, milestone) in enumerate(plan):
        names.append(name)
        finished = milestone in reached
        if not finished and any(later in reached for _, later in plan[index + 1 :]):
            continue
        end = min(max(reached.get(milestone, end_ns), start_ns), end_ns)
        if end > start_ns or (stuck and not finished):
            label = " and ".join(names)
            phases.append(Phase(_ONE_NAME.get(label, label), start_ns, end, finished))
        if not finished:
            break
        start_ns, names = end, []
    return phases
