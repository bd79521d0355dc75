"""The class of a line's error, the address that failed, and the lines that tell nothing else or
nothing at all. Routine lines are counted, and never reported."""

import re

from msgspec import structs

from klog2otel.error_classes import CLASSES, classify
from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.datastore import CLOSED_BY_CLIENT
from klog2otel.readers.facts.reasons import innermost
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer

_HOST = r"(?:\[[\w:.%]{2,60}\]|[\w.-]{1,253}+)"
_URL = re.compile(rf"http(?P<secure>s?)://(?P<host>{_HOST})(?P<port>:\d{{1,5}})?").search
# A call through a proxy or a tunnel failed at the address that was dialled, not at its URL's.
_DIALLED = re.compile(
    rf"(?:proxy error from |dial tcp[46]? |read tcp \S{{1,60}}->)({_HOST}:\d{{1,5}})"
    r"|dial unix (\S{1,300}?): "
).search
_GRPC_ADDRESS = re.compile(rf'Addr\\?"?: \\?"(?:https?://)?({_HOST}:\d{{1,5}})').search
# Prometheus and many others have /api/v1 too.
_CORE_RESOURCES = (
    "namespaces|nodes|pods|services|endpoints|events|secrets|configmaps|serviceaccounts|watch"
    "|persistentvolume|replicationcontrollers|limitranges|resourcequotas|podtemplates|componentst"
)
_API_URL = re.compile(
    rf"://{_HOST}(?::\d{{1,5}})?"
    rf"/(?:api/v1/(?:{_CORE_RESOURCES})|api(?:/v1)?(?![\w/-])"
    r"|apis\b|version\b|openapi/"
    r"|(?:(?<=6443/)|(?<=6444/))(?:healthz|readyz|livez))"  # every program has these
).search
# Health checks of other programs, and calls to aggregated APIs, have such paths too.
_NOT_TO_THE_API_SERVER = re.compile(
    r"[Pp]robe |unable to decode an event|"
    r"failing or missing response|(?:calling|call|conversion) webhook"
    r"|trying to reach service|an error on the server \(.{0,300}dial tcp"
    r"|:(?:102[45]\d|23[78]\d)/"
    r"|unable to handle the request(?! \(\w+ [a-z]+(?:\.apps|\.batch|\.coordination\.k8s\.io)?[ )])"
).search

# k3s and its like run the kubelet too, whose trouble with a pod is none of the control plane's.
_ABOUT_A_WORKLOAD = re.compile(
    r"(?i)pull ?image|image ?pull|sandbox|\bCNI\b|MountVolume|Error syncing pod|probe failed"
    r"|/(?:containerLogs|exec|portForward|attach)/|://[^/\s]{1,260}/v2/"
).search

MARKERS = tuple(marker for row in CLASSES.values() for marker in row.markers)

_AT_EVERY_START = (
    rf"createTransport failed(?s:.*)(?:{CLOSED_BY_CLIENT})",
    r"Skipping API \S+ because it has no resources",
    r"Resetting endpoints for master service",
    r'namespaces \\?"kube-system\\?" not found',
    r"(?:remove|removing) old endpoints from kubernetes service",
    r"No auth\w+-kubeconfig provided|Error looking up in-cluster authentication",
    r"Continuing without authentication|To require authentication configuration lookup",
    r"Unable to get configmap/extension-apiserver-authentication",
    r"Flexvolume plugin directory|resyncPeriod \S+ is smaller",
    r"simple token is not cryptographically signed|Running http and grpc server on single port",
    r"Error getting keys|watchlist request .{0,100}ended with an error",
    r"[Dd]eprecated|Setting GA feature gate",
)
_IN_NORMAL_USE = (
    r"the object has been modified|required revision has been compacted|too old resource version",
    r"The resourceVersion for the provided watch is too old|very short watch",
    r"no RequestInfo found in the context",
    r"failed to (?:read frame|create ServerTransport)",  # a probe that only opens the port
    r"TLS handshake error from \S+ EOF",
    r"rejected connection.{0,100}?(?:: |\(error \")EOF",
    r"established (?:a )?TCP streaming connection",
    r"lease not found",
)
_TOLD_BY_ANOTHER_LINE = (
    r"unable to write a (?:fallback )?\S{1,100} response: http: Handler timeout",
    r'^(?:"Unhandled Error" err="|Unhandled Error: )?failed calling webhook',
    r"Failed to release lock",
    r"^request stats",  # it becomes a span
)

# Warnings and errors that tell a reader nothing.
is_routine = re.compile(
    "|".join((*_AT_EVERY_START, *_IN_NORMAL_USE, *_TOLD_BY_ANOTHER_LINE))
).search
is_told_by_another_line = re.compile("|".join(_TOLD_BY_ANOTHER_LINE)).search


def with_error(fact: Fact, text: str) -> Fact:
    """A fact with the class of the error in `text`, and the address of the call that failed."""
    error = fact.error or classify(text)
    if error is None and not fact.reason:
        return fact
    return structs.replace(fact, error=error, target=target_of(text))


def fact_of_error(entry: Entry, writer: Writer, text: str) -> Fact | None:
    """What a line tells by its error alone."""
    error = classify(text)
    if error is None:
        return None
    row = CLASSES[error.name]
    if row.is_symptom or row.name == "dns_failed":
        has_api_url = row.name == "server_error" or _API_URL(text)
        if has_api_url and not (_NOT_TO_THE_API_SERVER(text) or is_told_by_another_line(text)):
            reason = innermost(entry.value("err") or entry.text)
            return Fact(FactKind.API_CALL_FAILED, writer, entry.quote(), reason=reason, error=error)
    if row.is_symptom or is_told_by_another_line(text):
        return None
    is_ours = row.cause == "machine" or row.name == "waiting_for_pod" or not _ABOUT_A_WORKLOAD(text)
    if not is_ours or (row.is_everyday and is_routine(text)):
        return None
    subject = error.operands[0][1] if error.operands else ""
    return Fact(FactKind.ERROR, writer, entry.quote(), subject, error.words, error=error)


def target_of(text: str) -> str:
    if dialled := _DIALLED(text):
        return dialled[1] or dialled[2]
    if url := _URL(text):
        return url["host"] + (url["port"] or (":443" if url["secure"] else ":80"))
    address = _GRPC_ADDRESS(text)
    return address[1] if address else ""
