"""Finds the incidents of logs, as records."""

from klog2otel.options import settle
from klog2otel.pipeline.api import Reading
from klog2otel.records.incidents import Incident
from klog2otel.report import Report
from support.logs import archived, ns

_CONTAINERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")


def records_in(paths, kind, **options):
    reading = Reading(paths, settle({"only": "all"} | options), Report())
    return [record for record in reading.conclusions() if isinstance(record, kind)]


def written(folder, logs):
    """A key is a pod's name, perhaps with `/N` for its Nth restart, or `audit/SERVER`."""
    for name, text in logs.items():
        pod, _, run = name.partition("/")
        container = next((c for c in _CONTAINERS if pod.startswith(c)), pod)
        pod_log = f"kube-system_{pod}_{'0' * 32}/{container}/{run or 0}.log"
        archived(folder / (f"{name}.log" if pod == "audit" else pod_log), text)
    return [folder]


def incidents_in(paths, **options):
    return sorted(records_in(paths, Incident, **options), key=lambda incident: incident.start_ns)


def causes(incidents):
    return [(incident.cause, incident.culprit) for incident in incidents]


def consequences(incident):
    return [(consequence.kind, consequence.subject) for consequence in incident.consequences]


def seconds(incident):
    return tuple(round((time - ns(0)) / 1e9, 1) for time in (incident.start_ns, incident.end_ns))
