"""How EKS, AKS and GKE name a cluster, a server and a component."""

import re
from functools import lru_cache

from klog2otel.envelopes.line import refined
from klog2otel.records.origin import Origin
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, SCHEDULER

# kube-apiserver-0123456789abcdef0123456789abcdef
EKS_STREAM = r"[a-z][a-z-]{0,60}-[0-9a-f]{32}"

_EKS_STREAM = re.compile(EKS_STREAM)
_EKS_LOG_GROUP = re.compile(r"/aws/eks/([\w-]{1,100})/cluster")
_AKS_RESOURCE = re.compile(r"(?i)/(?:managed|connected)clusters/([\w-]{1,100})")
_SHORT_NAMES = {
    "apiserver": API_SERVER,
    "controller-manager": CONTROLLER_MANAGER,
    "scheduler": SCHEDULER,
}
_AKS_AUDIT_CATEGORIES = ("kube-audit", "kube-audit-admin")


def full_component_name(name: str) -> str:
    """GKE and vcluster leave out the `kube-`."""
    return _SHORT_NAMES.get(name, name)


def cluster_named_in(resource: str) -> str | None:
    if group := _EKS_LOG_GROUP.search(resource):
        return group[1]
    # Azure writes one resource id in upper case in some tables, and in lower case in others.
    return aks[1].lower() if (aks := _AKS_RESOURCE.search(resource)) else None


@lru_cache(maxsize=1024)
def with_stream(origin: Origin, stream: str) -> Origin:
    """EKS names a stream for its component, and a server's audit stream for that server."""
    if not _EKS_STREAM.fullmatch(stream):
        return refined(origin, stream=stream)
    stream = stream.replace(f"{API_SERVER}-audit-", f"{API_SERVER}-")
    return refined(origin, stream=stream, unit=stream.rpartition("-")[0])


def container_named(name: str, is_gke_component: bool) -> str:
    if name in _AKS_AUDIT_CATEGORIES:
        return API_SERVER
    return full_component_name(name) if is_gke_component else name
