"""The questions after the summary: `top`, `show` and `compare`."""

from klog2otel.common.text import counted
from klog2otel.options import Settings
from klog2otel.pipeline.presenter import Presenter

_SHORT_NAMES = {
    "cm": "configmaps",
    "crd": "customresourcedefinitions",
    "cj": "cronjobs",
    "no": "nodes",
    "deploy": "deployments",
    "ds": "daemonsets",
    "ep": "endpoints",
    "ing": "ingresses",
    "ns": "namespaces",
    "po": "pods",
    "pv": "persistentvolumes",
    "rs": "replicasets",
    "pvc": "persistentvolumeclaims",
    "sa": "serviceaccounts",
    "sts": "statefulsets",
    "svc": "services",
}


def resources_meant_by(typed: str) -> tuple[str, ...]:
    """Logs name a resource in the plural. kubectl also takes its singular and its short name."""
    kind = typed.lower()
    return _SHORT_NAMES.get(kind, kind), f"{kind}s", f"{kind}es", f"{kind[:-1]}ies"


def logs_searched(settings: Settings) -> str:
    """For a sentence which says that nothing was found."""
    is_filtered = settings.asked_range or settings.min_duration_ns
    return "the part of these logs that the filters keep" if is_filtered else "these logs"


def presented(field: str, value: str | int, presenter: Presenter) -> str | int | None:
    """One of the fields by which `top` counts. None if the log does not tell it."""
    if not value or isinstance(value, int):
        return value or None
    if field == "object" and not value.startswith("/"):
        resource, *names = value.split("/", 2)
        return "/".join((presenter.text(resource), *map(presenter.name, names)))
    if field in ("verb", "resource", "subresource"):
        return presenter.text(value)
    ways = {"user": presenter.user, "client": presenter.client, "object": presenter.path}
    return ways.get(field, presenter.name)(value)


def more_than_limit(count: int, noun: str) -> list[str]:
    """The line beneath a table, if it was cut."""
    return [f"and {counted(count, f'more {noun}')}; --limit 0 shows all"] if count > 0 else []
