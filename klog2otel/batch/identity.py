"""The names under which the ledger knows a trace, a destination and a unit of files."""

import re
from hashlib import blake2b

from klog2otel.common.json_text import to_json
from klog2otel.common.times import MINUTE
from klog2otel.delivery.receiver import Receiver
from klog2otel.options import Settings
from klog2otel.sources.discovery import Location
from klog2otel.version import __version__

_MINUTE_BYTES = 4
TRACE_KEY_BYTES = _MINUTE_BYTES + 16

# A new tenant is a new destination. A renewed token is not.
_TENANT_HEADER = re.compile(r"org|tenant|scope|dataset|project|account")


def trace_key(trace_id: str, start_ns: int) -> bytes:
    """The minute comes first, so that a batch's rows share a few of the ledger's pages."""
    return (start_ns // MINUTE).to_bytes(_MINUTE_BYTES) + bytes.fromhex(trace_id)


def trace_id_in(key: bytes) -> str:
    return key[_MINUTE_BYTES:].hex()


def destination_digest(receiver: Receiver | None, folder: str | None, settings: Settings) -> bytes:
    """Ledgers hold these: never change what is hashed."""
    headers = receiver.headers if receiver else {}
    facts = {
        "place": _place(receiver.url) if receiver else ascii(folder),
        "tenant": {name: value for name, value in headers.items() if _TENANT_HEADER.search(name)},
        "zone": settings.zone and str(settings.zone),
        "year": settings.year,
        "resource": settings.resource,
        "redaction": settings.redaction_key and settings.redaction_key.hex(),
        "shifted": settings.shift_to_now,
    }
    return blake2b(to_json(facts, order="sorted"), digest_size=16).digest()


def _place(url: str) -> str:
    """Not `safe_url`, which may change: a changed digest would send a whole archive again."""
    return re.sub(r"(^|//)[^/]*@", r"\1", url.partition("?")[0])


def unit_number(files: list[Location], settings: Settings) -> int:
    """Changes with the files, with the filters, and with the release, which may read more."""
    filters = settings.since_ns, settings.until_ns, settings.min_duration_ns, sorted(settings.kinds)
    return _number(files, filters)


def survey_number(log: list[Location], settings: Settings) -> int:
    return _number(log, (str(settings.zone), settings.year))


def _number(files: list[Location], options: object) -> int:
    facts = ascii((__version__, options, [(file.address, file.version) for file in files]))
    return int.from_bytes(blake2b(facts.encode(), digest_size=8).digest(), signed=True)
