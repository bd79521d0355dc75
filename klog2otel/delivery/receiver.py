"""Where spans go: arguments first, then the OTEL_EXPORTER_OTLP_* variables."""

import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypedDict
from urllib.parse import urlsplit

from klog2otel.common.safe_to_show import safe_to_show, safe_url
from klog2otel.common.times import SECOND
from klog2otel.errors import OptionError
from klog2otel.options import duration_option, pairs_in_variable
from klog2otel.version import __version__

HTTP, GRPC = "http/protobuf", "grpc"
USER_AGENT = f"klog2otel/{__version__} (Python)"

_FOR_TRACES, _FOR_ALL = _PREFIXES = "OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"


class Connection(TypedDict, total=False):
    """Keyword arguments of `send` and `import_archive`."""

    protocol: str | None
    headers: Mapping[str, str] | None
    compression: str | None
    certificate: str | os.PathLike[str] | None
    timeout: str | timedelta | None
    retry_for: str | timedelta | None


@dataclass(frozen=True)
class Receiver:
    """An OTLP endpoint and how to talk to it, with every option checked and settled."""

    url: str = field(repr=False)
    protocol: str
    headers: Mapping[str, str] = field(repr=False)
    gzip: bool
    certificate: str | None
    client_certificate: str | None
    client_key: str | None
    timeout: float  # seconds, like `retry_for`
    retry_for: float | None

    @property
    def name(self) -> str:
        return safe_url(self.url)

    def safe_to_show(self, message: str) -> str:
        """A receiver's own words may repeat the credentials that it was sent."""
        return safe_to_show(message, [self.url, *self.headers.values()])


def receiver_at(endpoint: str | None, connection: Connection) -> Receiver:
    if unknown := set(connection) - set(Connection.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    protocol = _choice("protocol", connection.get("protocol"), HTTP, GRPC)
    compression = _choice("compression", connection.get("compression"), "none", "gzip")
    retry_for = connection.get("retry_for")
    return Receiver(
        url=_url(endpoint, protocol),
        protocol=protocol,
        headers=_headers(connection.get("headers") or {}),
        gzip=compression == "gzip",
        certificate=_file(connection.get("certificate") or variable("CERTIFICATE")),
        client_certificate=_file(variable("CLIENT_CERTIFICATE")),
        client_key=_file(variable("CLIENT_KEY")),
        timeout=_timeout(connection.get("timeout")),
        retry_for=None if retry_for is None else duration_option("--retry-for", retry_for) / SECOND,
    )


def checked_url(flag: str, url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_web and url.isprintable() and " " not in url:
            return url
    fix = "give a URL that begins with http:// or https://"
    if url.startswith(("http://", "https://")):
        fix = "check its host and port"
        fix += ", and write / ? # in a password as %2F %3F %23" if "@" in url else ""
    raise OptionError(f"{flag} {safe_url(url)}: {fix}")


def is_local(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def variable(name: str) -> str | None:
    return next(filter(None, (os.environ.get(p + name, "").strip() for p in _PREFIXES)), None)


def _choice(name: str, given: str | None, default: str, other: str) -> str:
    """The specification asks that such values be read in any case, so `GZIP` is `gzip`."""
    value = given or variable(name.upper()) or default
    if value.lower() not in (default, other):
        setting = f"--{name}" if given else _FOR_ALL + name.upper()
        raise OptionError(f"{setting} {value!r}: choose {default} or {other}")
    return value.lower()


def _url(endpoint: str | None, protocol: str) -> str:
    """The URL that requests go to. Over HTTP, a base URL gets the path of OTLP's traces."""
    default_port = 4318 if protocol == HTTP else 4317
    url = endpoint or variable("ENDPOINT") or f"http://localhost:{default_port}"
    if "://" not in url:
        if is_local(f"//{url}") or (variable("INSECURE") or "").lower() == "true":
            url = f"http://{url}"
        elif protocol == GRPC:
            url = f"https://{url}"
    parts = urlsplit(checked_url("--endpoint", url))
    if protocol == GRPC:
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    if endpoint:
        is_whole = parts.path not in ("", "/")
    else:  # the specification takes the variable for traces as it stands, and the other as a base
        is_whole = bool(os.environ.get(_FOR_TRACES + "ENDPOINT", "").strip())
    if is_whole:
        return url
    return parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()


def _headers(given: Mapping[str, str]) -> dict[str, str]:
    inherited = pairs_in_variable(f"{_FOR_TRACES}HEADERS") or pairs_in_variable(
        f"{_FOR_ALL}HEADERS"
    )
    pairs = *inherited.items(), *given.items()
    headers = {name.strip().lower(): value.strip() for name, value in pairs}
    for name, value in headers.items():
        if not re.fullmatch(r"[a-z0-9_.-]+", name):  # a mistyped name may hold the value
            raise OptionError("a header's name may hold only letters, digits, '-', '_' and '.'")
        if not (value.isascii() and value.isprintable()):
            raise OptionError(f"the value of header {name} must be printable ASCII")
    return headers


def _file(path: str | os.PathLike[str] | None) -> str | None:
    if path is not None and not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise OptionError(f"{os.fspath(path)}: no such certificate or key file can be read")
    return None if path is None else os.path.abspath(path)


def _timeout(given: str | timedelta | None) -> float:
    if given is not None:
        seconds = duration_option("--timeout", given) / SECOND
    elif (milliseconds := variable("TIMEOUT") or "10000").isdecimal():
        seconds = int(milliseconds) / 1000
    else:
        raise OptionError("OTEL_EXPORTER_OTLP_TIMEOUT must be a number of milliseconds")
    return min(seconds or 3600, 3600)  # the specification's 0, no limit, becomes an hour
