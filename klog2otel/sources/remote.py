"""s3://, gs:// and https:// through fsspec. Every fault is an InputError that holds no secret."""

import glob
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Any
from urllib.parse import quote

from klog2otel.common.safe_to_show import safe_to_show, safe_url
from klog2otel.errors import InputError, cause_of
from klog2otel.sources.discovery import Location
from klog2otel.sources.source import KUBE, Reader

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_BLOCK_BYTES = 8 << 20
SILENCE_SECONDS = 300  # a download may take any time, as long as bytes keep coming
# Proxies come from the environment. A URL is not quoted anew, since a signature covers its text.
_WEB_SETTINGS = {
    "encoded": True,
    "client_kwargs": {"trust_env": True, "requote_redirect_url": False},
}


def list_remote(url: str, versions: bool) -> list[Location]:
    """The objects that a URL names. Only for `versions` is a web server asked about its file."""
    with _faults_of(url):
        store = _store(url)
        if _is_web(url):
            return [_described(url, store.info(_as_sent(url)) if versions else {}, named=True)]
        is_pattern = glob.has_magic(url)
        info = {}
        # As with a local path, a key or folder that really holds `[` or `*` wins over a pattern.
        with suppress(OSError if is_pattern else FileNotFoundError):
            info = store.info(url)
        if info.get("type") == "file":
            return [_described(url, info, named=True)]
        listing = (store.glob if is_pattern and not info else store.find)(url, detail=True)
    files = [
        _described(f"{_scheme(url)}://{key}", info, named=False)
        for key, info in sorted(listing.items())
        if info["type"] == "file"
    ]
    if not files:
        raise InputError("no object matches")
    return files


def open_remote(url: str) -> IO[bytes]:
    with _faults_of(url):
        store = _store(url)
        if _is_web(url):
            return _Download(url, _streamed(url)).as_file()
        file = store.open(url, "rb", block_size=_BLOCK_BYTES)
        if file.details.get("contentEncoding"):
            # Google Cloud Storage serves such an object whole and decompressed, whatever range is
            # asked for, and gcsfs would cut it at its stored size.
            file.close()
            headers: dict[str, str] = {}
            store.credentials.apply(headers)
            file = _streamed(store.url(url), headers)
        return _Download(url, file).as_file()


class _Download(Reader):
    def __init__(self, url: str, file: IO[bytes]) -> None:
        self._url, self._file = url, file

    def read(self, size: int = -1) -> bytes:
        with _faults_of(self._url):
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()
        super().close()


def _streamed(url: str, headers: dict[str, str] | None = None) -> Any:
    """One GET, read as it arrives: a web server need not honour ranges."""
    store = _store(url)
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
    # Given any size, fsspec makes no request to learn it.
    return store.open(_as_sent(url), "rb", block_size=0, size=-1, timeout=timeout, headers=headers)


def _as_sent(url: str) -> str:
    """Only what no request can carry is escaped, such as a space."""
    return quote(url, safe=string.punctuation, errors="surrogateescape")


def _described(url: str, info: dict[str, Any], named: bool) -> Location:
    size = int(info.get("size") or 0)
    tag = info.get("ETag") or info.get("etag")
    changed = info.get("LastModified") or info.get("mtime")
    modified = changed.timestamp() if isinstance(changed, datetime) else None
    return Location(safe_url(url), url, size, modified, f"{size} {tag}" if tag else None, named)


def _store(url: str) -> Any:
    scheme = _scheme(url)
    if url.startswith(KUBE):
        raise InputError(
            "a live cluster cannot be imported or followed; use `send kube:// --since 1h`, or"
            " pipe `kubectl logs -f POD` into `send -`"
        )
    if scheme not in _EXTRAS:
        raise InputError(f"{scheme}:// is not supported; use s3://, gs://, https:// or kube://")
    settings = _WEB_SETTINGS if _is_web(url) else {}
    try:
        import fsspec

        # A cached listing would hold the size and ETag of an object that has changed since.
        return fsspec.filesystem(scheme, use_listings_cache=False, **settings)
    except ImportError:
        extra = _EXTRAS[scheme]
        raise InputError(f"{scheme}:// needs an extra: pip install '.[{extra}]'") from None


@contextmanager
def _faults_of(url: str) -> Iterator[None]:
    """The store's own error is not chained, since a traceback would print the URL in it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("not found, or not reachable") from None
    except TimeoutError:
        raise InputError("the connection timed out") from None
    except Exception as error:  # each store has error classes of its own
        status = getattr(error, "status", None)
        cause = f"the server answered {status}" if status else cause_of(error)
        raise InputError(safe_to_show(cause, [url])) from None


def _scheme(url: str) -> str:
    return url.partition("://")[0]


def _is_web(url: str) -> bool:
    return _scheme(url) in ("http", "https")
