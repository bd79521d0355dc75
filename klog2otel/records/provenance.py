"""Where a record comes from: its process, its file and its line."""

import re
from datetime import tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
ETCD = "etcd"
KINE = "kine"
UNKNOWN_COMPONENT = "klog"
AUDIT_LOG = "audit log"  # stands beside the names of components
API_SERVER_USER = "system:apiserver"  # its own calls to itself

# These run several components in one process.
ALL_IN_ONE = ("k3s", "k0s", "kubelite", "microshift")
STORES = (ETCD, KINE, "k8s-dqlite")
CORE = (*STORES, *ALL_IN_ONE, "rke2", "bootkube", API_SERVER, CONTROLLER_MANAGER, SCHEDULER)
_NODE = (
    *("kubelet", "containerd", "dockerd", "docker", "cri-dockerd", "crio", "cri-o", "systemd"),
    *("kernel", "dmesg", "k3s-agent", "rke2-agent", "k0sworker", "hyperkube", "kubenswrapper"),
)
_PACKAGING = re.compile(
    r"^(?:snap\.)?(?:(?:micro)?k8s\.)?(?:daemon-)?|(?:\.daemon)?(?:\.service)?$"
)
_OTHER_NAMES = {
    "apiserver": API_SERVER,
    "kube-controller": CONTROLLER_MANAGER,  # the kernel cuts a name short
    "etcd-member": ETCD,
    "etcd-container": ETCD,
    "k3s-server": "k3s",
    "rke2-server": "rke2",
    "k0scontroller": "k0s",
    "bootkube.sh": "bootkube",  # it brings up OpenShift's first control plane
}

# A program that nothing names is `unknown`. It is often a core program whose start was cut off.
ProgramRole = Literal["core", "node", "client", "unknown"]

# A bundle's or a folder's name, and a cluster's. Either may be empty.
ControlPlane = tuple[str, str]
LogName = tuple[str, str | None]  # the name that a log's rotated parts share, and its bundle


class Origin(NamedTuple):
    """Lines with different origins belong to different processes."""

    host: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    cluster: str | None = None
    unit: str | None = None  # a systemd unit or syslog tag
    stream: str | None = None  # a log stream or cloud instance, which outlasts a restart
    instance: str | None = None  # anything else that tells two writers apart, such as a pid

    def covers(self, other: "Origin") -> bool:
        """Whether `other` could be this origin, told in more detail."""
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))


class Writer(Struct, frozen=True, cache_hash=True):
    """One process in one log. `Servers` tells which writers are the same server."""

    log: str  # the name that the log's rotated parts share
    bundle: str | None  # once all logs are read, whatever sets its control plane apart
    origin: Origin
    pid: str | None
    component: str  # such as kube-apiserver; `klog` if nothing tells
    version: str | None = None
    address: str | None = None  # what it calls itself: its advertised address, or etcd's name

    @property
    def control_plane(self) -> ControlPlane:
        return self.bundle or "", self.origin.cluster or ""

    def as_component(self, component: str) -> "Writer":
        """The same process in another role: k3s is etcd or kine, and all of Kubernetes, at once."""
        if component == self.component:
            return self
        return Writer(self.log, self.bundle, self.origin, self.pid, component)

    @property
    def is_unknown(self) -> bool:
        return self.component == UNKNOWN_COMPONENT

    @property
    def program(self) -> str:
        """What starts and dies as one. An operator may print etcd's or an API server's lines."""
        unit = self.origin.unit and program_called(self.origin.unit)
        if self.origin.container:
            return program_called(self.origin.container)
        return unit if unit in CORE else program_called(self.component)

    @property
    def role(self) -> ProgramRole:
        if (program := self.program) in CORE:
            return "core"
        return "node" if program in _NODE else "unknown" if self.is_unknown else "client"

    @property
    def machine(self) -> str | None:
        """A static pod is named after its node."""
        pod, prefix = self.origin.pod, f"{self.program}-"
        if pod and self.role == "core" and pod.startswith(prefix):
            return pod.removeprefix(prefix)
        return self.origin.host

    @property
    def own_name(self) -> str | None:
        """The name of its server, if anything other than a file's name gives one."""
        origin = self.origin
        return origin.pod or origin.stream or origin.host or self.address


@lru_cache(maxsize=1024)
def program_called(name: str) -> str:
    """One name for a container, a systemd unit, a snap and a syslog tag."""
    name = _PACKAGING.sub("", name)
    return _OTHER_NAMES.get(name, name)


class Server(Struct, frozen=True, cache_hash=True):
    """One component on one machine, over all its restarts and files."""

    name: str
    component: str
    control_plane: ControlPlane
    is_named_by_path: bool = False


class Place(Struct, frozen=True, gc=False):
    file: str  # the whole path, as it was given
    line: int


class Quote(Struct, frozen=True, gc=False):
    """A log line that is shown as evidence."""

    text: str
    severity: str  # I, W, E or F
    time_ns: int
    place: Place


class Activity(Struct):
    """The time during which one process wrote to one file.

    In a file of several processes it may be too short, since ordinary lines are skipped.
    """

    writer: Writer
    first: Place
    last: Place
    start_ns: int
    end_ns: int
    is_audit_log: bool = False
    joined_lines: int = 0  # entries that share a line with the one before: line breaks were lost
    hours: list[int] = []  # since 1970, in which it surely wrote; a file may lack whole days

    @property
    def lines(self) -> int:
        return abs(self.last.line - self.first.line) + 1 + self.joined_lines


class FileRead(Struct, frozen=True):
    """A file that has been read, or passed over because it holds no log."""

    file: str
    is_log: bool
    has_trace_lines: bool = False  # or a flag which shows that it would print them


class LogRead(Struct, frozen=True):
    """The end of a log with all its rotated parts, and what its clock turned out to be."""

    log: str
    zone: tzinfo | None  # None if the user named it, or if no line needed one
    zone_assumed: bool
    assumed_year: int | None
    growing: bool = False  # it is still being written, so its last records may yet change
    withholds_block: bool = False  # it grows, and ends in the middle of a block
    ends_mid_line: bool = False  # its last line has no line end
