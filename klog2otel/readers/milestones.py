"""The lines that mark a component's way up. A new one needs a row in `MILESTONE_RULES`."""

import re
from typing import NamedTuple

from klog2otel.readers.entries import Entry
from klog2otel.readers.rules import ERROR, INFO, WARNING, Rule, Rules
from klog2otel.readers.writers import is_etcds
from klog2otel.records.provenance import Writer
from klog2otel.records.starts import Milestone as M

PREAMBLE_FILES = ("feature_gate.go", "registry.go")  # these log before the flags are printed

_VERSION = r"(v\d[\w.+-]{0,60})"
_LEASE = r"(?: ([^\s\"]{1,320}?)(?:\.\.\.)?$)?"
_CACHE = r"(?: for (.{1,1000}))?"
_MANAGER = "controllermanager.go"
_ONE_WORD = '(?:" |$)'  # the whole message, in text or in JSON
_OLD_PACKAGE = r"(?:[a-z/]{1,30}: )?"  # etcd's old text puts one before each message


class Reached(NamedTuple):
    milestone: M
    subject: str = ""


def _klog(
    milestone: M,
    words: str,
    rest: str = "",
    example: str = "",
    key: str = "",
    subject: str = "",
    source_file: str = "",  # if only one prints it
    needs: str | None = None,  # how the value of `key` must begin
) -> Rule[Reached]:
    """A message that begins with `words` and goes on with the pattern `rest`, as in `example`.

    Its subject is the group in `rest`, or else the value of `key`, or else `subject`.
    """

    def read(match: re.Match[str], entry: Entry, _: Writer) -> Reached | None:
        if source_file not in ("", entry.source_file):
            return None
        if milestone is M.DIED and entry.caller and entry.severity != "E":
            return None
        if needs is not None and not ((value := entry.value(key)) and value.startswith(needs)):
            return None
        return Reached(milestone, _subject(match, entry, key) or subject)

    sample = f"{ERROR if milestone is M.DIED else INFO}{source_file or 'server.go'}:1] {words}"
    return Rule(words, f'^"?{re.escape(words)}{rest}', sample + example, read)


def _etcd(
    milestone: M, words: str, rest: str = "", example: str = "", key: str = ""
) -> Rule[Reached]:
    """The same for a message of etcd."""

    def read(match: re.Match[str], entry: Entry, _: Writer) -> Reached | None:
        return Reached(milestone, _subject(match, entry, key)) if is_etcds(entry) else None

    sample = f"2024-03-05 12:00:10.000000 I | embed: {words}{example}"
    return Rule(words, f"^{_OLD_PACKAGE}{re.escape(words)}{rest}", sample, read)


def _subject(match: re.Match[str], entry: Entry, key: str) -> str:
    subject = match[1] if match.lastindex else key and entry.value(key)[:1000]
    return subject.strip().removesuffix(" controller")


def _rule(milestone: M, marker: str, pattern: str, sample: str) -> Rule[Reached]:
    """For a line that is told by more than its first words."""
    return Rule(marker, pattern, sample, lambda m, *_: Reached(milestone, "".join(m.groups())))


MILESTONE_RULES: Rules[Reached] = Rules(
    # In JSON a fatal line looks like any other, so these two are known by their words.
    _rule(
        M.DIED,
        "PostStartHook ",
        r'^PostStartHook "[^"]+" failed: ',
        INFO + 'hooks.go:204] PostStartHook "rbac/bootstrap-roles" failed: timed out',
    ),
    _rule(
        M.DIED,
        "Error creating leases",
        "^Error creating leases: ",
        INFO + "instance.go:232] Error creating leases: context deadline exceeded",
    ),
    _rule(
        M.NOT_READY,
        " check failed: ",
        r"^(\S{1,1900}) check failed: (?:readyz|healthz)",
        INFO + "healthz.go:280] poststarthook/rbac/bootstrap-roles check failed: readyz",
    ),
    _rule(
        M.MEMBERSHIP,
        "cluster ID mismatch",
        "cluster ID mismatch",
        "2024-03-05 12:00:10.000000 E | rafthttp: request cluster ID mismatch (got 1f want 2e)",
    ),
    # The server cancels spare connections itself, and also dials plugins and collectors.
    _rule(
        M.NO_CONNECTION,
        "createTransport failed",
        r"^(?!.*(?:cancel|kms|konnectivity|:4317\b)).*createTransport failed to connect",
        WARNING + "logging.go:55] grpc: addrConn.createTransport failed to connect to {etcd:2379}",
    ),
    _klog(M.ETCD_FLAG, "FLAG: --etcd-servers="),
    _klog(M.FLAG, "FLAG: --"),
    _klog(M.SETUP, "Generated self-signed cert in-memory"),
    _klog(M.SETUP, "No authentication-kubeconfig provided"),
    _klog(M.SETUP, "Unable to get configmap/extension-apiserver-authentication"),
    _klog(M.SETUP, "Error looking up in-cluster authentication configuration"),
    _klog(M.EXTERNAL_HOST, "external host was not specified", r"(?:, using (\S{1,253}))?"),
    _klog(M.MANAGER_BEGAN, "Version: ", _VERSION, "v1.24.9", source_file=_MANAGER),
    _klog(M.MANAGER_BEGAN, "Starting", _ONE_WORD, key="version", source_file=_MANAGER),
    _klog(
        M.SCHEDULER_BEGAN,
        "Starting Kubernetes Scheduler",
        f"(?: version {_VERSION})?",
        "",
        "version",
    ),
    _klog(M.VERSION, "Version: ", _VERSION, "v1.28.3"),
    _klog(M.GO_SETTINGS, "Golang settings"),
    _klog(M.ADMISSION, "Loaded ", r"\d+ (?:mutating|validating) admission", "9 mutating admission"),
    _klog(M.RECONCILER, "Using reconciler"),
    _klog(M.API_ADDED, "Adding GroupVersion"),
    _klog(M.SERVING, "Serving securely on"),
    _klog(M.WAIT, "Waiting for caches to sync", _CACHE, key="controller"),
    _klog(M.SYNCED, "Caches are synced", _CACHE, key="controller"),
    _klog(M.WAIT, "Waiting", _ONE_WORD, '" for="caches"', "for", needs=""),
    _klog(M.PART_SYNCED, "Done waiting", _ONE_WORD, key="for"),
    _klog(M.WAIT, "waiting for ", "(initial CRD sync)", "initial CRD sync"),
    _klog(M.SYNCED, "initial CRD sync complete", subject="initial CRD sync"),
    _klog(M.FIRST_BOOT, "created PriorityClass"),
    _klog(M.PRIORITY_CLASSES, "all system priority classes are created"),
    _klog(
        M.READY,
        "Resetting endpoints for master service ",
        r'\\?"kubernetes\\?" to \[[^\]]',
        '"kubernetes" to [10.0.0.1]',
    ),
    _klog(
        M.FIRST_WRITE,
        "quota admission added evaluator for: ",
        r"(roles|rolebindings)\.rbac\.",
        "roles.rbac.",
    ),
    _klog(M.CREATED, "created clusterrole.rbac.", subject="clusterroles"),
    _klog(M.CREATED, "created clusterrolebinding.rbac.", subject="clusterrolebindings"),
    _klog(M.CREATED, "created rolebinding.rbac.", subject="rolebindings"),
    _klog(
        M.SERVICE_CREATED,
        "allocated clusterIPs",
        example='" service="default/kubernetes"',
        key="service",
        needs="default/kubernetes",
    ),
    _klog(M.CANDIDATE, "attempting to acquire leader lease", _LEASE),
    _klog(M.CANDIDATE, "Attempting to acquire leader lease", key="lock"),
    _klog(M.LEADING, "successfully acquired lease", _LEASE),
    _klog(M.LEADING, "Successfully acquired lease", key="lock"),
    _klog(M.CONTROLLER_STARTED, "Started ", source_file=_MANAGER),
    _klog(M.CONTROLLER_STARTED, "Controller starting...", source_file=_MANAGER),
    _klog(M.DIED, "Error building controller", source_file=_MANAGER),
    _klog(M.DIED, "Error starting controllers", source_file=_MANAGER),
    _klog(M.DIED, "panic: "),
    _klog(M.DIED, "fatal error: "),
    _klog(M.DIED, "Error: "),
    _klog(M.DIED, "command failed"),
    _klog(M.STOPPED, "Shutting down kubernetes service endpoint reconciler"),
    _klog(M.STOPPED, "Stopped listening on"),
    _klog(
        M.STOPPED,
        "[graceful-termination] shutdown event",
        example='" name="ShutdownInitiated"',
        key="name",
        needs="ShutdownInitiated",
    ),
    _etcd(M.ETCD_PREAMBLE, "recognized and used environment variable"),
    _etcd(M.ETCD_PREAMBLE, "Running:"),
    _etcd(M.ETCD_PREAMBLE, "Running http and grpc server on single port"),
    _etcd(M.ETCD_PREAMBLE, "failed to detect default host"),
    _etcd(M.ETCD_PREAMBLE, "detected default host"),
    _etcd(M.ETCD_PREAMBLE, "server has "),
    _etcd(M.ETCD_PREAMBLE, "configuring peer listeners"),
    _etcd(M.ETCD_BEGAN, "starting an etcd server", key="etcd-version"),
    _etcd(M.ETCD_BEGAN, "etcd Version: ", r"(\d[\w.+-]{0,60})", "3.3.15"),
    _etcd(M.STORE_OPENED, "starting etcd server"),
    _etcd(M.STORE_OPENED, "starting server..."),
    _etcd(M.LEADER_KNOWN, "raft.node: ", r"\w+ elected leader", "8e9e05c5 elected leader"),
    _etcd(M.LEADER_KNOWN, "published "),
    _etcd(M.ETCD_READY, "ready to serve client requests"),
    _etcd(M.ETCD_READY, "serving client traffic"),
    _etcd(M.MEMBERSHIP, "starting local member"),
    _etcd(M.MEMBERSHIP, "restarting local member"),
    _etcd(M.MEMBERSHIP, "starting member "),
    _etcd(M.MEMBERSHIP, "restarting member "),
    _etcd(M.MEMBERSHIP, "added member"),
    _etcd(M.STOPPED, "received signal; shutting down"),
    _etcd(M.STOPPED, "received terminated signal, shutting down"),
    _etcd(M.STOPPED, "received interrupt signal, shutting down"),
)
