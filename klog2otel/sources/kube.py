"""`kube://CONTEXT`: the logs of a live control plane's pods, which kubectl saves to a folder.

Going through kubectl makes every kind of login work. It runs only `get pods` and `logs`.
"""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path

import msgspec

from klog2otel.common.klog_format import KLOG_HEADER
from klog2otel.common.safe_to_show import safe_to_show
from klog2otel.common.times import MINUTE, instant_ns, to_datetime
from klog2otel.errors import InputError, cause_of
from klog2otel.sources.source import KUBE, OnFault, Source

_COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_CONTAINERS = (*_COMPONENTS, "etcd-manager")  # kOps runs etcd in that one
# Without the pods of Deployments and DaemonSets, of which a large cluster has thousands.
_STATIC_PODS = "!pod-template-hash,!controller-revision-hash"
_IS_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}").fullmatch
_IS_UID = re.compile(r"[0-9a-f-]{8,64}").fullmatch

_LIST_SILENCE_SECONDS = 10
_LOG_SILENCE_SECONDS = 15
_AT_ONCE = 12  # so that the pods of a dead node hold up no others
_AFTER_UNTIL = 2 * MINUTE  # a request is logged as it ends, and times out after a minute
_TAIL_BYTES = 1 << 16

_KLOG_LINE = re.compile(rf"(?m)^{KLOG_HEADER}.*")  # kubectl logs each try before it gives up
_SHOWS_NO_OUTAGE = re.compile(
    "logged in|getting credentials|context .*(does not exist|not found)"
).search
_WHEN_DOWN = (
    "If the API server is down, run this on each control-plane node: `sudo klog2otel summary"
    " /var/log/pods/kube-system_*`, or for k3s `journalctl -u k3s -o json --all | klog2otel"
    " summary -`."
)
_WHEN_MANAGED = (
    "it shows no control-plane pod, as in a managed cluster or k3s. Pipe one of these into"
    " `klog2otel summary -`. EKS: `aws logs tail /aws/eks/CLUSTER/cluster --since 1h`. GKE: `gcloud"
    " logging read resource.type=k8s_control_plane_component --freshness=1h --format=json`. AKS:"
    " `az monitor log-analytics query -w WORKSPACE --analytics-query AKSControlPlane -t PT1H`."
    " k3s: `journalctl -u k3s -o json --all --since -1h`."
)


class _PodPart(msgspec.Struct, rename="camel"):
    """Any part of a pod. Of its many fields only these are read."""

    name: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    containers: "list[_PodPart]" = []
    container_statuses: "list[_PodPart]" = []
    restart_count: int = 0
    state: "dict[str, _PodPart]" = {}  # by `waiting`, `running` or `terminated`
    last_state: "dict[str, _PodPart]" = {}
    started_at: str | None = None
    finished_at: str | None = None


class _Pod(msgspec.Struct):
    metadata: _PodPart
    spec: _PodPart
    status: _PodPart = msgspec.field(default_factory=_PodPart)


class _PodList(msgspec.Struct):
    items: list[_Pod]


@dataclass(frozen=True)
class _ContainerRun:
    namespace: str
    pod: str
    uid: str
    container: str
    number: int
    is_previous: bool

    @property
    def path(self) -> str:
        """As under /var/log/pods, from which the readers learn who wrote it."""
        return f"{self.namespace}_{self.pod}_{self.uid}/{self.container}/{self.number}.log"


class LiveCluster:
    """Its logs are saved in `folder`, which must last as long as they are read."""

    def __init__(self, url: str, folder: str, since_ns: int | None, until_ns: int | None) -> None:
        self._url, self._folder, self._since_ns = url, folder, since_ns
        self._until_ns = until_ns and until_ns + _AFTER_UNTIL
        self._given_up = threading.Event()
        self._refusals: dict[str, str] = {}  # by the namespace whose pods may not be listed

    def sources(self, on_fault: OnFault, is_one_of_several: bool) -> Iterator[Source]:
        """One of several clusters is a bundle, so that their logs are not joined."""
        bundle = self._url if is_one_of_several else None
        prefix = self._url if self._url == KUBE else f"{self._url}/"
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                runs = self._runs(pool)
                saved = list(pool.map(self._save, runs))
            except InputError as error:
                runs, saved = [], []
                on_fault(self._url, str(error))
            finally:
                self._given_up.set()  # after Ctrl-C, this ends each kubectl
        for run, (path, fault) in zip(runs, saved, strict=True):
            if fault:
                on_fault(prefix + run.path, fault)
            if size := path and os.path.getsize(path):
                yield Source(prefix + run.path, partial(FileIO, path), size=size, bundle=bundle)

    def _runs(self, pool: ThreadPoolExecutor) -> list[_ContainerRun]:
        runs = self._runs_in("kube-system")
        if not runs:
            found = pool.map(self._runs_in, (f"openshift-{name}" for name in _COMPONENTS))
            runs = [run for some in found for run in some]
        if not runs:
            raise InputError(self._refusals.get("kube-system", _WHEN_MANAGED))
        return runs

    def _runs_in(self, namespace: str) -> list[_ContainerRun]:
        query = [f"--namespace={namespace}", f"--selector={_STATIC_PODS}", "--output=json"]
        path, fault = self._kubectl(["get", "pods", *query], _LIST_SILENCE_SECONDS)
        if fault and "forbidden" in fault:
            self._refusals[namespace] = fault
            return []
        if fault:
            raise InputError(fault if _SHOWS_NO_OUTAGE(fault) else f"{fault}. {_WHEN_DOWN}")
        try:
            pods = msgspec.json.decode(Path(path).read_bytes(), type=_PodList).items
        except msgspec.DecodeError as error:
            raise InputError(f"kubectl gave no list of pods: {error}") from None
        return [run for pod in pods for run in self._runs_of(namespace, pod)]

    def _runs_of(self, namespace: str, pod: _Pod) -> Iterator[_ContainerRun]:
        """Those of its containers that are a control-plane component."""
        names = [container.name for container in pod.spec.containers]
        labelled = names[:1] if pod.metadata.labels.get("component") in _COMPONENTS else []
        uid = pod.metadata.uid if _IS_UID(pod.metadata.uid) else "0" * 8
        for name in [name for name in names if name in _CONTAINERS] or labelled:
            status = next((s for s in pod.status.container_statuses if s.name == name), _PodPart())
            run = partial(_ContainerRun, namespace, pod.metadata.name, uid, name)
            earlier, number = status.last_state.get("terminated"), status.restart_count
            # While it waits to start again, its last run is both its log and its previous one.
            if earlier and "waiting" not in status.state and self._is_wanted(earlier):
                number = max(number, 1)
                yield run(number - 1, True)
            yield run(number, False)

    def _is_wanted(self, run: _PodPart) -> bool:
        """Its times are cut to the second, which the margin allows for."""
        start, end = instant_ns(run.started_at or ""), instant_ns(run.finished_at or "")
        is_early = end and self._since_ns and end + MINUTE < self._since_ns
        return not (is_early or (start and self._until_ns and start > self._until_ns))

    def _save(self, run: _ContainerRun) -> tuple[str, str | None]:
        """The file, if it holds a log, and what went wrong. A log that broke off is still read."""
        if not (_IS_NAME(run.pod) and _IS_NAME(run.container)):
            return "", "that is no valid name of a pod and its container"
        flags = [f"--namespace={run.namespace}", f"--container={run.container}", "--timestamps"]
        flags += ["--previous"] * run.is_previous
        if self._since_ns:
            flags.append(f"--since-time={to_datetime(self._since_ns):%Y-%m-%dT%H:%M:%SZ}")
        path, fault = self._kubectl(["logs", *flags, "--", run.pod], _LOG_SILENCE_SECONDS)
        with open(path, "rb") as file:
            first = file.readline(1000)
        if first and not _time_of(first):  # a kubelet that has lost a log says so with status 200
            return "", safe_to_show(first.decode(errors="replace"))
        return path, fault

    def _kubectl(self, arguments: list[str], patience: float) -> tuple[str, str | None]:
        """The file with its output, and why it failed, if it did."""
        context = self._url.removeprefix(KUBE)
        command = ["kubectl", *[f"--context={context}"] * bool(context), *arguments]
        descriptor, path = tempfile.mkstemp(dir=self._folder)
        with open(descriptor, "wb") as output, tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
                )
            except (OSError, ValueError) as error:
                raise InputError(f"cannot run kubectl: {cause_of(error)}") from None
            try:
                if not self._wait(process, path, patience):
                    return path, f"kubectl got no answer for {patience} s"
                has_failed = bool(process.returncode)
            finally:
                process.kill()
                process.wait()
            errors.seek(0)
            said = _KLOG_LINE.sub("", errors.read().decode(errors="replace")).strip()
        return path, safe_to_show(f"kubectl: {said.rstrip('.?')}") if has_failed else None

    def _wait(self, process: "subprocess.Popen[bytes]", path: str, patience: float) -> bool:
        """False if its output has stopped. kubectl's own timeout would also cut a long log."""
        size, changed = 0, time.monotonic()
        while process.poll() is None and not self._given_up.wait(0.02):
            if size < (size := os.path.getsize(path)):
                changed = time.monotonic()
                # A kubelet takes no end time, so the download is broken off.
                if self._until_ns and _last_time_in(path, size) > self._until_ns:
                    break
            elif time.monotonic() - changed > patience:
                return False
        return True


def _last_time_in(path: str, size: int) -> int:
    with open(path, "rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        whole_lines = file.read(_TAIL_BYTES).split(b"\n")[1:-1]
    return _time_of(whole_lines[-1]) if whole_lines else 0


def _time_of(line: bytes) -> int:
    """The stamp that `--timestamps` has put before it, or 0."""
    return instant_ns(line.partition(b" ")[0][:40].decode(errors="replace")) or 0
