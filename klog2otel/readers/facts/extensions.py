"""Failures of what extends the API server: webhooks and aggregated APIs."""

import re

from klog2otel.common.times import parse_duration
from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.reasons import innermost, plain_rule, unquoted
from klog2otel.readers.rules import ERROR, INFO, Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer

_QUOTE = r'\\{0,3}"'
_VERSION = r"v\d{1,3}(?:(?:alpha|beta)\d{1,3})?"
_GROUP = r"[a-z0-9][a-z0-9.-]{1,252}"
_APISERVICE = rf"(?P<subject>{_VERSION}\.{_GROUP})"
_RAN_OUT = re.compile(
    r"\?timeout=(\w{1,10}).{0,200}?(?:deadline exceeded|Timeout exceeded|i/o timeout)"
).search
_SERVICE = re.compile(r'Post "?https://([^/:"\s]{1,253})').search


def time_waited_ns(error: str) -> int:
    """A call to a webhook that ran out of time took as long as its URL allows."""
    ran_out = _RAN_OUT(error)
    return (ran_out and parse_duration(ran_out[1])) or 0


def _reported_webhook(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    if entry.source_file == "dispatcher.go":
        return None  # it repeats the line before it, which says whether the call failed open
    name, error, kind = match["subject"], match["reason"], FactKind.WEBHOOK_REPORTED
    return Fact(kind, writer, entry.quote(), name, innermost(error), time_waited_ns(error))


def _failed_conversion(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    error = unquoted(match["reason"])
    service = _SERVICE(error)
    name = service[1] if service else f"{match['kind']}.{match['group']}"
    kind = FactKind.CONVERSION_FAILED
    return Fact(kind, writer, entry.quote(), name, innermost(error), time_waited_ns(error))


def _unavailable(_: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    if entry.value("newStatus") != "False":
        return None
    name, error = entry.value("name")[:300], innermost(entry.value("message"))
    return Fact(FactKind.APISERVICE_FAILED, writer, entry.quote(), name, error)


def _undiscovered(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    name = f"{match['version']}.{match['group']}"
    return Fact(FactKind.APISERVICE_FAILED, writer, entry.quote(), name, match["reason"])


def _undiscovered_by_key(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    group, _, version = (entry.value("groupVersion") or entry.value("gv"))[:300].partition("/")
    if not version:
        return None
    name = f"{version}.{group}"
    return Fact(FactKind.APISERVICE_FAILED, writer, entry.quote(), name, match["reason"])


RULES: tuple[Rule[Fact], ...] = (
    Rule(
        "failed calling ",
        rf'failed calling (?:admission )?webhook {_QUOTE}(?P<subject>[^\s"\\]{{1,253}}){_QUOTE}: '
        r"(?P<reason>.*)",
        ERROR + 'replica_set.go:560] sync "shop/web" failed with Internal error occurred: failed'
        ' calling webhook "a.example.com": failed to call webhook: Post "https://a.svc:443/v'
        '?timeout=5s": context deadline exceeded',
        _reported_webhook,
    ),
    Rule(
        "conversion webhook for ",
        rf"conversion webhook for (?P<group>{_GROUP})/{_VERSION}, Kind=(?P<kind>\w{{1,100}})"
        r" failed: (?P<reason>.*)",
        ERROR + "cacher.go:475] cacher (widgets.example.com): unexpected ListAndWatch error: failed"
        " to list example.com/v1, Kind=Widget: conversion webhook for example.com/v2, Kind=Widget"
        ' failed: Post "https://convert.shop.svc:443/?timeout=30s": service "convert" not found;'
        " reinitializing...",
        _failed_conversion,
    ),
    plain_rule(
        FactKind.APISERVICE_FAILED,
        "failing or missing response",
        rf"\b{_APISERVICE} failed with: failing or missing response from \S{{1,500}}"
        r" (?P<reason>.*)",
        ERROR + "available_controller.go:460] v1beta1.metrics.k8s.io failed with: failing or"
        " missing response from https://192.0.2.9:443/apis/metrics.k8s.io/v1beta1: Get"
        ' "https://192.0.2.9:443/apis/metrics.k8s.io/v1beta1": context deadline exceeded',
    ),
    Rule(
        "changing APIService availability",
        "changing APIService availability",
        INFO + 'available_controller.go:474] "changing APIService'
        ' availability" name="v1beta1.metrics.k8s.io" oldStatus="True" newStatus="False"'
        ' message="endpoints for service/metrics-server have no addresses"',
        _unavailable,
    ),
    plain_rule(
        FactKind.APISERVICE_FAILED,
        "ResponseCode: 503",
        rf"(?:loading OpenAPI spec for|updating APIService) {_QUOTE}{_APISERVICE}{_QUOTE}"
        r".{0,500}?ResponseCode: 503, Body: (?P<reason>.*)",
        ERROR + 'controller.go:102] loading OpenAPI spec for "v1beta1.metrics.k8s.io" failed with:'
        " failed to retrieve openAPI spec, http error: ResponseCode: 503, Body: service"
        " unavailable",
    ),
    Rule(
        "complete list of server APIs",
        rf"complete list of server APIs: (?P<group>{_GROUP})/(?P<version>{_VERSION}): (?P<reason>"
        "the server is currently unable to handle the request|stale GroupVersion discovery)",
        ERROR + "resource_quota_controller.go:440] unable to retrieve the complete list of server"
        " APIs: metrics.k8s.io/v1beta1: stale GroupVersion discovery: metrics.k8s.io/v1beta1",
        _undiscovered,
    ),
    Rule(
        "get resource list for ",
        rf"get resource list for (?P<group>{_GROUP})/(?P<version>{_VERSION}): (?P<reason>"
        "the server is currently unable to handle the request)",
        ERROR + "memcache.go:287] couldn't get resource list for metrics.k8s.io/v1beta1: the server"
        " is currently unable to handle the request",
        _undiscovered,
    ),
    Rule(
        "Couldn't get resource list",
        "(?P<reason>the server is currently unable to handle the request)",
        ERROR + 'memcache.go:403] "Couldn\'t get resource list" err="the server is currently unable'
        ' to handle the request" groupVersion="metrics.k8s.io/v1beta1"',
        _undiscovered_by_key,
    ),
)
