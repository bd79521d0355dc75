"""What a log's path, and the names that EKS, AKS and GKE give, say about who wrote it."""

import re
from functools import lru_cache

from klog2otel.common.text import well_formed
from klog2otel.envelopes.line import refined
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, Origin

# kube-apiserver-0123456789abcdef0123456789abcdef
EKS_STREAM = r"[a-z][a-z-]{0,60}-[0-9a-f]{32}"
# GKE and vcluster leave out the `kube-`.
FULL_NAMES = {
    name.removeprefix("kube-"): name for name in (API_SERVER, CONTROLLER_MANAGER, SCHEDULER)
}

_EKS_LOG_GROUP = re.compile(r"/aws/eks/([\w-]{1,100})/cluster")
_AKS_RESOURCE = re.compile(r"(?i)/(?:managed|connected)clusters/([\w-]{1,100})")
_NAME = r"[a-z0-9][a-z0-9.-]*"
_NAMESPACE, _POD, _CONTAINER, _HOST = (
    f"(?P<{part}>{_NAME})" for part in ("namespace", "pod", "container", "host")
)
_KIND_NODE = r"(?:(?P<host>[a-z0-9.-]+-(?:control-plane|worker)[0-9]*)/)?"

_LAYOUTS = [
    # /var/log/pods/kube-system_kube-apiserver-cp-1_<uid>/kube-apiserver/0.log
    rf"{_KIND_NODE}(?:pods/)?{_NAMESPACE}_{_POD}_[0-9a-f-]{{8,}}/{_CONTAINER}/[0-9]+\.log[^/]*$",
    # /var/log/containers/kube-apiserver-cp-1_kube-system_kube-apiserver-<id>.log
    rf"{_KIND_NODE}(?:containers/)?{_POD}_{_NAMESPACE}_{_CONTAINER}-[0-9a-f]{{12,64}}\.log[^/]*$",
    # must-gather
    rf"namespaces/{_NAMESPACE}/pods/{_POD}/{_CONTAINER}/{_NAME}/logs/",
    rf"nodes/{_HOST}/",
    # kubectl cluster-info dump --output-directory
    rf"(?P<namespace>kube-system)/{_POD}/logs\.txt",
    rf"sosreport-(?P<host>{_NAME}?)-(?:[0-9]{{6,}}-)?20[0-9]{{2}}-?[0-9]{{2}}-?[0-9]{{2}}",
    r"(?P<host>[a-z0-9.-]+-(?:control-plane|worker)[0-9]*)/(?:kubelet|journal)\.log",
]
# CloudWatch's export to S3: PREFIX/TASK/kube-apiserver-<id>/000000.gz
_EXPORTED_STREAM = re.compile(rf"(?:^|/)({EKS_STREAM})/[0-9]{{6}}(?:\.gz)?$")


@lru_cache(maxsize=256)
def origin_of_path(path: str, known: Origin = Origin()) -> Origin:  # noqa: B008
    path = well_formed(path[-1024:]).replace("\\", "/")
    for layout in _LAYOUTS:
        if match := re.search(f"(?:^|/){layout}", path):
            known = refined(known, **match.groupdict())
    stream = _EXPORTED_STREAM.search(path)
    return with_stream(known, stream[1]) if stream else known


@lru_cache(maxsize=1024)
def with_stream(origin: Origin, stream: str) -> Origin:
    """EKS names a stream for its component, and a server's audit stream for that server."""
    if not re.fullmatch(EKS_STREAM, stream):
        return refined(origin, stream=stream)
    stream = stream.replace(f"{API_SERVER}-audit-", f"{API_SERVER}-")
    return refined(origin, stream=stream, unit=stream.rpartition("-")[0])


def cluster_named_in(resource: str) -> str | None:
    if group := _EKS_LOG_GROUP.search(resource):
        return group[1]
    # Azure writes one resource id in upper case in some tables, and in lower case in others.
    return aks[1].lower() if (aks := _AKS_RESOURCE.search(resource)) else None
