"""The parts of a dump, such as `minikube logs` or `cluster-info dump`. A heading says whose lines
follow. Some parts are no log, though they may quote one: manifests, `describe` output, metrics.
"""

import re

from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.origins import origin_of_path
from klog2otel.records.provenance import Origin

HEADINGS = ("==> ", "==== START")
_FIRST_WORDS = ("Starting k3s v", "Starting rke2 v")
MARKERS = (*HEADINGS, *_FIRST_WORDS, "apiVersion: ", "Name:  ", "# HELP ", '  "kind": "')

# minikube's own lines are on its host's clock, and tell nothing that the cluster's logs do not.
# It translates "Last Start". No file's or container's name is two such words.
heads_no_log = re.compile(
    r"==> (?:Audit|describe nodes|[^\W\da-z_][^\W\d]* [^\W\d]+|[^\x00-\x7f]{2,20}) <=="
).search
begins_document = re.compile(
    r'apiVersion: \S+$|Name: {2,}\S+$|# HELP \w| {2,4}"kind": "\w*List",'
).match
_CONTINUES_DOCUMENT = re.compile(
    r"$|[\s#}]|-[ -]"
    r"|(?!(?i:error|panic|fatal|fatal error|warning):)[A-Za-z][A-Za-z -]{0,40}:(?: |$)"
    r"|[a-z_]\w*(?:\{.*\})? [-+.\deNaInf]+$"  # a metric
).match

# ==> kube-apiserver [0a1b2c3d4e5f] <==
_ARROWS = re.compile(r"==> (.{1,1000}?) <==")
_CONTAINER = re.compile(r'([a-z0-9][\w.-]*) \["?[0-9a-f]{6,64}"?(?: [^\]]*)?\]')
# ==== START logs for container kube-apiserver of pod kube-system/kube-apiserver-lab ====
_DUMP = re.compile(r"==== START logs for container (\S{1,253}) of pod ([^\s/]{1,63})/(\S{1,253}) =")
_MAX_INDENT = 16


def origin_under(text: str, file_origin: Origin) -> Origin | None:
    """The origin of the lines under this heading; None if the line is no heading."""
    start = text.find("==", 0, _MAX_INDENT)
    if start < 0:
        return None
    if match := _DUMP.match(text, start):
        return refined(file_origin, container=match[1], namespace=match[2], pod=match[3])
    if match := _ARROWS.match(text, start):
        container = _CONTAINER.fullmatch(match[1])
        origin = origin_of_path(match[1], file_origin)
        return refined(origin, container=container[1] if container else None, instance=match[1])
    return None


def origin_of_run(line: Line) -> Origin | None:
    """The first line of k3s or RKE2 is a heading too, if nothing else names the program.

    Its time tells the runs apart, as the journal's process id would.
    """
    is_named = line.origin.unit or line.origin.container
    if is_named or line.from_store or not line.text.startswith(_FIRST_WORDS):
        return None
    start = "".join(filter(str.isdecimal, str(line.stamp)[:19]))
    return refined(line.origin, unit=line.text.split()[1], instance=start)


def continues_document(text: str) -> bool:
    """A block has a date of its own, so it is read wherever it was pasted."""
    return bool(_CONTINUES_DOCUMENT(text)) and "Trace[" not in text
