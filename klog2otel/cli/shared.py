"""Options that several commands take, and how they are added to a command's signature."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from typing import Annotated, Any

import typer

from klog2otel.cli.messages import Accounts, drop_unwritten_output
from klog2otel.errors import OptionError


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text, show_default=False)


def option(metavar: str, help_text: str, *names: str, least: int | None = None) -> Any:
    """Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help_text, min=least)


def flag(name: str, help_text: str, *other_names: str) -> Any:
    return typer.Option(name, *other_names, help=help_text)


Given = dict[str, Any]
Text = str | None
Texts = list[str] | None
Logs = Annotated[
    list[str],
    argument("LOG...", "Files, folders, globs, bundles, URLs or kube://CONTEXT; - is stdin."),
]
Jobs = Annotated[
    int | None, option("N", "Processes. Default: all cores, for a large input.", "--jobs", "-j")
]
Ui = Annotated[Text, option("URL", "The Jaeger or Grafana that links should open.")]


def _connection(
    protocol: Annotated[Text, option("NAME", "http/protobuf (default) or grpc.")] = None,
    headers: Annotated[Texts, option("K=V", "A request header. Repeatable.", "--header")] = None,
    compression: Annotated[Text, option("NAME", "gzip or none (default).")] = None,
    certificate: Annotated[Text, option("FILE", "The authority to trust for TLS.")] = None,
    timeout: Annotated[Text, option("LENGTH", "For one request. Default: 10s.")] = None,
    retry_for: Annotated[Text, option("LENGTH", "How long to try one batch again.")] = None,
) -> Given:
    return locals() | {"headers": _pairs("--header", headers)}


def _reading(
    timezone: Annotated[Text, option("ZONE", "The log's zone: Europe/Berlin or +05:30.")] = None,
    year: Annotated[int | None, option("YEAR", "The year, for a log that shows none.")] = None,
    service_name: Annotated[
        Text, option("NAME", "Default: the component that the log shows.")
    ] = None,
    resource: Annotated[Texts, option("K=V", "A resource attribute. Repeatable.")] = None,
    cluster_from: Annotated[
        Text, option("PATTERN", "Name each cluster by its path: '{cluster}/*'.")
    ] = None,
    since: Annotated[
        Text, option("TIME", "Keep traces that end after this: an ISO time, 16:54, or 10m (ago).")
    ] = None,
    until: Annotated[
        Text, option("TIME", "Keep traces that start before this; the forms of --since.")
    ] = None,
    min_duration: Annotated[Text, option("LENGTH", "Keep traces at least this long: 2s.")] = None,
    only: Annotated[
        Texts,
        option("KIND", "blocks, startup, stalls, requests, etcd, boot or incidents. Repeatable."),
    ] = None,
    shift_to_now: Annotated[
        bool, flag("--shift-to-now", "Move all spans so that the last ends now.")
    ] = False,
    redact: Annotated[
        bool, flag("--redact", "Replace names and addresses with stand-ins.")
    ] = False,
) -> Given:
    return locals() | {"resource": _pairs("--resource", resource)}


def _accounts(
    strict: Annotated[
        bool, flag("--strict", "Exit 1 if any block is cut or any Trace line skipped.")
    ] = False,
    list_skipped: Annotated[
        bool, flag("--list-skipped", "List each Trace line that gave no span.")
    ] = False,
) -> Accounts:
    return Accounts(strict, list_skipped)


_GROUPS: dict[str, Callable[..., object]] = {
    "connection": _connection,
    "options": _reading,
    "accounts": _accounts,
}


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter named in _GROUPS stands for that group's options, and is given its result."""
    own = dict(signature(command).parameters)
    groups = {n: signature(group).parameters for n, group in _GROUPS.items() if own.pop(n, None)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, keys in groups.items():
            given[name] = _GROUPS[name](**{key: given.pop(key) for key in keys})
        try:
            command(**given)
        except BrokenPipeError:  # the reader of stdout has seen enough; Typer would exit with 1
            drop_unwritten_output()

    parameters = [p for group in (own, *groups.values()) for p in group.values()]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _pairs(name: str, items: Texts) -> dict[str, str]:
    pairs = [item.partition("=") for item in items or ()]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise OptionError(f"{name} takes KEY=VALUE")  # not quoted: it may be a secret
    return {key.strip(): value for key, _, value in pairs}
