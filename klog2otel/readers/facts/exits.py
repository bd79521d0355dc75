"""A process's last words, what systemd and the kernel say of its end, and orderly stops."""

import re

from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.plain import plain_fact, plain_rule
from klog2otel.readers.facts.reasons import unquoted, with_both_ends
from klog2otel.readers.rules import ERROR, INFO, Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer

# A system log holds other programs too, and their ends are no concern of the control plane.
_OUR_PROGRAMS = (
    r"kube-(?:apiserver|controller(?:-manager)?|scheduler|proxy)|kubelet|kubelite|etcd|microshift"
    r"|k3s(?:-server|-agent)?|k0s(?:controller|worker)?|rke2(?:-server|-agent)?|k8s-dqlite"
    r"|(?:snap\.)?(?:micro)?k8s\.[a-z][a-z0-9-]{1,40}"
)
_IS_OURS = re.compile(rf"(?:{_OUR_PROGRAMS})(?:\.service)?").fullmatch
_UNIT = rf"(?<![\w.-])(?P<subject>{_OUR_PROGRAMS})"
_NO_ANSWER = re.compile(
    r"(?i)deadline exceeded|timed out|timeout|connection refused|etcdserver:|database is"
    r"|unable to (?:initialize|perform initial)"
).search
_TOLD_TO_STOP = re.compile(r"context canceled$|finished without leader elect").search
_SYSTEMD = "Mar  5 12:00:10 node-a systemd[1]: "


def last_words(entry: Entry, writer: Writer, error: str) -> Fact | None:
    """The fact that a process died with this error."""
    if writer.component == writer.origin.unit and not (entry.caller or _IS_OURS(writer.component)):
        return None
    error = unquoted(error.strip().partition("\n")[0])
    if _TOLD_TO_STOP(error):
        return Fact(FactKind.STOPPING, writer, entry.quote())
    kind = FactKind.GAVE_UP if _NO_ANSWER(error) else FactKind.FATAL
    return Fact(kind, writer, entry.quote(), reason=with_both_ends(error))


def _headerless_death(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    return None if entry.has_header else last_words(entry, writer, match["reason"])


def _failed_command(_: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    error = entry.value("err") or entry.value("error")
    return last_words(entry, writer, error) if error and entry.severity == "E" else None


def _exit_of_unit(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    orderly = re.search(r"status=(?:0|15|143)\b", match["reason"])
    return plain_fact(FactKind.STOPPING if orderly else FactKind.EXITED, match, entry, writer)


def _stop(words: str, sample: str) -> Rule[Fact]:
    return plain_rule(FactKind.STOPPING, words, re.escape(words), sample)


DEATH_RULES: tuple[Rule[Fact], ...] = (
    Rule(
        "ommand failed",
        r'^"?[Cc]ommand failed',
        ERROR + 'run.go:72] "command failed" err="open ca.crt: no such file"',
        _failed_command,
    ),
    Rule("Error: ", r"^Error: (?P<reason>.+)", "Error: unknown flag: --port", _headerless_death),
    Rule(
        "panic: ",
        r"^(?P<reason>panic: .+)",
        "panic: runtime error: invalid memory address or nil pointer dereference",
        _headerless_death,
    ),
    Rule(
        "fatal error: ",
        r"^(?P<reason>fatal error: .+)",
        "fatal error: concurrent map writes",
        _headerless_death,
    ),
    Rule(
        "Main process exited",
        rf"{_UNIT}\.service: Main process exited, (?P<reason>code=\w+, status=\S+)",
        _SYSTEMD + "k3s.service: Main process exited, code=exited, status=1/FAILURE",
        _exit_of_unit,
    ),
    plain_rule(
        FactKind.EXITED,
        "ut of memory: Kill",
        rf"(?P<reason>[Oo]ut of memory): Kill(?:ed)? process \d+ \({_UNIT}\)",
        "Mar  5 12:00:10 node-a kernel: Out of memory: Killed process 4242 (kube-apiserver)",
    ),
)
STOP_RULES: tuple[Rule[Fact], ...] = (
    _stop(
        "Shutting down kubernetes service endpoint reconciler",
        INFO + "controller.go:128] Shutting down kubernetes service endpoint reconciler",
    ),
    _stop(
        "ShutdownInitiated",
        INFO + 'genericapiserver.go:541] "[graceful-termination] shutdown event"'
        ' name="ShutdownInitiated"',
    ),
    _stop("Stopped listening on", INFO + "secure_serving.go:259] Stopped listening on [::]:10257"),
    _stop("Requested to terminate", INFO + 'server.go:299] "Requested to terminate, exiting"'),
    _stop(
        "received signal; shutting down",
        '{"level":"info","ts":"2024-03-05T12:00:10.000Z","caller":"osutil/interrupt_unix.go:64",'
        '"msg":"received signal; shutting down","signal":"terminated"}',
    ),
    _stop(
        " signal, shutting down",
        "2024-03-05 12:00:10.000000 N | pkg/osutil: received terminated signal, shutting down...",
    ),
    plain_rule(
        FactKind.STOPPING,
        "Stopping ",
        rf"^Stopping (?:Service for snap application )?{_UNIT}(?:\.service)?(?: - .*)?\.\.\.(?m:$)",
        _SYSTEMD + "Stopping k3s.service - Lightweight Kubernetes...",
    ),
    Rule(
        "Stopping Lightweight Kubernetes",
        "^Stopping Lightweight Kubernetes",
        _SYSTEMD + "Stopping Lightweight Kubernetes...",
        lambda _, entry, writer: Fact(FactKind.STOPPING, writer, entry.quote(), "k3s"),
    ),
    plain_rule(
        FactKind.STOPPING,
        ".service: Deactivated successfully",
        rf"{_UNIT}\.service: Deactivated successfully",
        _SYSTEMD + "rke2-server.service: Deactivated successfully.",
    ),
    plain_rule(
        FactKind.STOPPING,
        ".service: Succeeded",
        rf"{_UNIT}\.service: Succeeded",
        _SYSTEMD + "etcd.service: Succeeded.",
    ),
)
