"""The lines that mark kube-apiserver's way up. A new marker needs one row in `_MILESTONES`."""

import re

from klog2otel.readers.blocks.records import Entry

# The sieve reads the lines around these; from there on a startup keeps it attentive.
MARKERS = (b"FLAG: --", b"external host was not", b"Version: v")

_CACHE = r'(?: for (.{1,1000})|"?.{0,200}? controller="([^"]{1,1000})")'
_MILESTONES = {
    "etcd_flag": r"FLAG: --etcd-servers=",
    "flag": r"FLAG: --",
    "external_host": r"external host was not specified",
    "version": r"Version: (v\d[\w.+-]{0,60})",
    "go_settings": r"Golang settings",
    "admission": r"Loaded \d+ (?:mutating|validating) admission",
    "reconciler": r"Using reconciler",
    "api_added": r"Adding GroupVersion",
    "serving": r"Serving securely on",
    "wait": f"Waiting for caches to sync{_CACHE}",
    "synced": f"Caches are synced{_CACHE}",
    "crd_wait": r"waiting for (initial CRD sync)",
    "crd_synced": r"(initial CRD sync) complete",
    "first_boot": r"created PriorityClass",
    "priority_classes": r"all system priority classes are created",
    "ready": r'Resetting endpoints for master service \\?"kubernetes\\?" to \[[^\]]',
    "died": r"panic: |fatal error: |Error: |command failed",
    "stopped": r"Shutting down kubernetes service endpoint reconciler|Stopped listening on"
    r'|\[graceful-termination\] shutdown event"? name="ShutdownInitiated',
}
_MILESTONE = re.compile(
    '"?(?:' + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _MILESTONES.items()) + ")"
).match
_SAME_AS = {"crd_wait": "wait", "crd_synced": "synced"}
_PREAMBLE_FILES = ("feature_gate.go", "registry.go")  # these log before the flags are printed


def milestone_of(entry: Entry) -> tuple[str | None, str]:
    """A line's milestone, and the version or cache that it names."""
    if entry.severity == "F":
        return "died", ""
    match = _MILESTONE(entry.message)
    if match is None or match.lastgroup is None:
        return ("preamble" if source_file(entry) in _PREAMBLE_FILES else None), ""
    if match.lastgroup == "died" and entry.caller and entry.severity != "E":
        return None, ""
    named = [group for group in match.groups() if group][1:]
    subject = named[0].strip().removesuffix(" controller") if named else ""
    return _SAME_AS.get(match.lastgroup, match.lastgroup), subject


def source_file(entry: Entry) -> str:
    return entry.caller.partition(":")[0].rpartition("/")[2]
