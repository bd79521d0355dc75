"""What a starting API server was busy with, as far as its lines show.

Once it serves, it runs its post-start hooks side by side. Two of them sleep for a second first:
one then ensures the priority classes, and the other the cluster roles, their bindings, the
namespaced roles and their bindings, strictly in that order. When /readyz passes, which the server
asks every 100 ms, it registers itself under the `kubernetes` service.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import structs

from klog2otel.common.times import END_OF_TIME, MS, SECOND
from klog2otel.records.starts import CacheWait, Progress, Task
from klog2otel.records.starts import Milestone as M

_HOOKS_SLEEP = SECOND
_READY_POLL = 100 * MS
_FIRST_RETRY = 800 * MS  # gRPC connects again after a second, give or take a fifth
_FAILURES_A_SECOND = 10
_NEED_NO_ETCD = (M.WAIT, M.SYNCED, M.ADMISSION, M.RECONCILER)
_FAILED_HOOK = re.compile(r'PostStartHook "([^"]{1,200})" failed').search
_MAX_CHECKS, _MAX_FAILURES, _MAX_WAITS = 100, 10_000, 500

_SLEEP = "wait for a fixed timer"
OBJECTS = {
    "namespaces": "the system namespaces",
    "apiservices": "the built-in API services",
    "prioritylevelconfigurations": "the priority levels",
    "flowschemas": "the flow schemas",
    "priorityclasses": "the priority classes",
    "clusterroles": "the default cluster roles",
    "clusterrolebindings": "the default cluster role bindings",
    "roles": "the default roles",
    "rolebindings": "the default role bindings",
}
_BOTH_KINDS = "create the default cluster roles and their bindings"
_AND_READINESS = "create the default role bindings and wait for readiness"


class CacheWaits:
    def __init__(self) -> None:
        self._waits: list[CacheWait] = []

    def begin(self, cache: str, time_ns: int) -> None:
        repeated = any((w.cache, w.start_ns) == (cache, time_ns) for w in self._waits[-3:])
        if len(self._waits) < _MAX_WAITS and not repeated:
            self._waits.append(CacheWait(cache, time_ns, END_OF_TIME, finished=False))

    def end(self, cache: str, time_ns: int, may_go_on: bool) -> None:
        """The oldest wait of that name ends. One that `may_go_on` ends with its last such line."""
        alike = [wait for wait in self._waits if wait.cache == cache]
        waiting = [wait for wait in alike if not wait.finished] or alike[-1:] * may_go_on
        if waiting:
            waiting[0].end_ns, waiting[0].finished = max(time_ns, waiting[0].start_ns), True
        for wait in waiting if len(waiting) > 1 and (may_go_on or not cache) else ():
            wait.end_guessed = True

    def last_end(self, all_needed: bool) -> int | None:
        ends = [wait.end_ns for wait in self._waits if wait.finished]
        return None if all_needed and len(ends) < len(self._waits) else max(ends, default=None)

    def within(self, start_ns: int, end_ns: int) -> list[CacheWait]:
        for wait in self._waits:
            wait.finished = start_ns <= wait.end_ns <= end_ns
            wait.start_ns = min(max(wait.start_ns, start_ns), end_ns)
            wait.end_ns = min(max(wait.end_ns, start_ns), end_ns)
        return self._waits


class TaskLines:
    """Takes the lines of one startup."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}  # by resource, when it was first written
        self._last: dict[str, int] = {}  # and last, which shows only at -v=2
        self._failing: dict[str, int] = {}  # by readiness check, when it last failed
        self._unconnected: list[int] = []  # failures to connect, since it last got anything done
        self._etcd_wait: Task | None = None
        self._failed_hook: str | None = None

    def take(self, line: Progress, reached: Mapping[M, int]) -> None:
        time, milestone = line.quote.time_ns, line.milestone
        if milestone in (M.FIRST_WRITE, M.CREATED) and line.subject in OBJECTS:
            self._first.setdefault(line.subject, time)
            if milestone is M.CREATED:
                self._last[line.subject] = time
        elif milestone is M.NOT_READY:
            for check in line.subject.split(","):
                if check in self._failing or len(self._failing) < _MAX_CHECKS:
                    self._failing[check] = time
        elif milestone is M.NO_CONNECTION and M.SERVING not in reached:
            self._unconnected += [time] * (len(self._unconnected) < _MAX_FAILURES)
        elif milestone is M.DIED:
            self._failed_hook = (hook := _FAILED_HOOK(line.quote.text)) and hook[1]
        elif line.quote.severity == "I" and milestone not in _NEED_NO_ETCD:
            self._etcd_wait = self._etcd_wait or self._wait_for_etcd(time, finished=True)
            self._unconnected = []

    def _wait_for_etcd(self, until_ns: int, finished: bool) -> Task | None:
        """A server that is held up tries again slowly. One that goes on, with only some members
        of etcd away, fails once for each of its many connections."""
        if not self._unconnected or (length := until_ns - self._unconnected[0]) < _FIRST_RETRY:
            return None
        if len(self._unconnected) > _FAILURES_A_SECOND * (2 + length // SECOND):
            return None
        return Task("wait for etcd", self._unconnected[0], until_ns, True, finished=finished)

    def tasks(self, reached: Mapping[M, int], end_ns: int) -> list[Task]:
        wait = self._etcd_wait or self._wait_for_etcd(end_ns, finished=False)
        tasks = [wait] if wait else []
        if (serving := reached.get(M.SERVING)) is not None:
            tasks += self._of_hooks(reached, serving)
            for check, last in self._failing.items():
                hook = check.removeprefix("poststarthook/")
                name = f"{'readiness check' if hook == check else 'hook'} {hook}"
                if hook != self._failed_hook:
                    tasks.append(Task(name, serving, last, inferred=True, is_check=True))
            if self._failed_hook:
                name = f"hook {self._failed_hook}"
                tasks.append(Task(name, serving, end_ns, True, is_check=True, finished=False))
        return within(tasks, end_ns)

    def _of_hooks(self, reached: Mapping[M, int], serving: int) -> Iterator[Task]:
        if (classes := reached.get(M.PRIORITY_CLASSES)) is None:
            return
        woke = serving
        if reached.get(M.FIRST_BOOT, classes) >= serving + _HOOKS_SLEEP - 50 * MS:
            woke = min(serving + _HOOKS_SLEEP, classes)
            # Only the part that nothing else would have taken.
            yield Task(_SLEEP, reached.get(M.CACHES, serving), woke, inferred=True)
        is_first = M.FIRST_BOOT in reached
        yield Task(task_name("priorityclasses", is_first), woke, classes, True, "priorityclasses")
        if is_first:  # else any client may have been the first to write a role
            yield from self._of_roles(woke, reached.get(M.SERVICE_CREATED) or reached.get(M.READY))
        if M.SERVICE_CREATED in reached and M.READY in reached:
            times = reached[M.SERVICE_CREATED], reached[M.READY]
            yield Task("create the kubernetes service", *times)

    def _of_roles(self, woke: int, ready: int | None) -> Iterator[Task]:
        def task(resource: str, start: int, end: int, inferred: bool = False) -> Task:
            return Task(task_name(resource, True), start, end, inferred, resource)

        roles, bindings = self._first.get("roles"), self._first.get("rolebindings")
        if cluster_roles_end := self._last.get("clusterroles"):
            yield task("clusterroles", woke, cluster_roles_end, inferred=True)
            if end := self._last.get("clusterrolebindings"):
                yield task("clusterrolebindings", cluster_roles_end, end)
        elif roles:
            yield Task(_BOTH_KINDS, woke, roles, True, "clusterroles")
        if roles and bindings:
            yield task("roles", roles, bindings)
            if end := self._last.get("rolebindings"):
                yield task("rolebindings", bindings, end)
            # There are as many bindings as roles. Much more time than that went elsewhere.
            elif ready and ready - bindings <= 2 * (bindings - roles + _READY_POLL):
                yield Task(_AND_READINESS, bindings, ready, True, "rolebindings")


def task_name(resource: str, creates: bool) -> str:
    return f"{'create' if creates else 'check'} {OBJECTS[resource]}"


def within(tasks: Iterable[Task], end_ns: int) -> list[Task]:
    cut = (
        task if task.end_ns <= end_ns else structs.replace(task, end_ns=end_ns, inferred=True)
        for task in tasks
    )
    return sorted((t for t in cut if t.start_ns < t.end_ns), key=lambda t: (t.start_ns, t.name))
