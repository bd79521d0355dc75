"""Which process wrote a block, as a resource."""

import re
from collections.abc import Mapping
from functools import lru_cache

from klog2otel.readers.blocks.records import Block
from klog2otel.records.origin import Origin
from klog2otel.render import names

API_SERVER = "kube-apiserver"

# Source files that only one component logs from.
COMPONENT_OF_CALLER = {
    "storage_scheduling.go": API_SERVER,
    "storage_rbac.go": API_SERVER,
    "apiservice_controller.go": API_SERVER,
    "crd_finalizer.go": API_SERVER,
    "controllermanager.go": "kube-controller-manager",
    "garbagecollector.go": "kube-controller-manager",
    "schedule_one.go": "kube-scheduler",
    "kubelet.go": "kubelet",
    "kubelet_node_status.go": "kubelet",
    "proxier.go": "kube-proxy",
}
_COMPONENT_OF_BLOCK = {"Scheduling": "kube-scheduler", "Calculate volume metrics": "kubelet"}
_OTHER_API_SERVER = re.compile(r"api|metrics|adapter")  # they print the same blocks
_CONTAINER_RUNTIME = re.compile(r"docker|containerd|conmon|crio|podman|[0-9a-f]{12}$")


def component_of(block: Block) -> str | None:
    if "plugin/kubernetes" in block.prefix:
        return "coredns"
    return _component_of_name(block.items[0].name)


@lru_cache(maxsize=1024)
def _component_of_name(printed: str) -> str | None:
    name = names.general_name(printed)
    is_server = name in names.REQUEST_METHODS or names.kind_of(name) == "client"
    if is_server or name == "SerializeObject" or name.startswith("cacher."):
        return API_SERVER
    return _COMPONENT_OF_BLOCK.get(name)


def resource_of(
    origin: Origin,
    shown: str | None,
    earlier: str | None,
    version: str | None,
    given: Mapping[str, str],
) -> dict[str, str]:
    """`shown` is the component that this trace shows; `earlier`, the one that other lines did."""
    container, unit = origin.container, origin.unit
    if shown == API_SERVER and container and _OTHER_API_SERVER.search(container):
        shown = container
    if unit and _CONTAINER_RUNTIME.match(unit):
        unit = None
    name = shown or container or (unit and unit.removesuffix(".service")) or earlier or "klog"
    known = {
        "service.name": name,
        "service.version": version,
        "host.name": origin.host,
        "k8s.cluster.name": origin.cluster,
        "k8s.namespace.name": origin.namespace,
        "k8s.pod.name": origin.pod,
        "k8s.container.name": container,
    }
    return {key: value for key, value in known.items() if value} | dict(given)
