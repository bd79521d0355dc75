"""Span names: few, the same in every dialect, and free of object names, URLs and ids."""

import re
from collections.abc import Mapping
from functools import lru_cache

REQUEST_METHODS = {
    "Get": "GET",
    "List": "GET",
    "WatchList": "GET",
    "Create": "POST",
    "Update": "PUT",
    "Patch": "PATCH",
    "Delete": "DELETE",
    "DeleteCollection": "DELETE",
    "HTTP Request": None,
}
WEBHOOK_CALLS = ("Call validating webhook", "Call mutating webhook")
STORAGE_READ = "storage read (About to write a response)"
STORAGE_LIST = "List etcd3"

# Older releases put a URL, a type or an object into the name.
_RENAMES = [
    (rf"({'|'.join(REQUEST_METHODS)}) /.*", r"\1"),
    (r"List(?:\(recursive=\w+\))? etcd3?(?:[: ].*)?|(?:ExtractTo)?List \*.*", STORAGE_LIST),
    (r"GetToList etcd3.*", "GetToList etcd3"),
    (r"(GuaranteedUpdate|Create) etcd3?(?:[: ].*)?", r"\1 etcd3"),
    (r"cacher (?:list|\S+: List).*", "cacher.GetList"),
    (r"Reflector .* ListAndWatch", "Reflector ListAndWatch"),
    (r"(Scheduling|Calculate volume metrics) .*", r"\1"),
]
_SPECIFIC_WORD = re.compile(r".*[/=@].*|.*\d{3}.*|.*\w-\w*\d.*|\S{41,}")
_MAX_NAME = 100


@lru_cache(maxsize=2048)
def general_name(printed: str) -> str:
    for pattern, replacement in _RENAMES:
        if match := re.fullmatch(pattern, printed, re.DOTALL):
            return match.expand(replacement)
    words = [word for word in printed.split() if not _SPECIFIC_WORD.fullmatch(word[:64])]
    return " ".join(words)[:_MAX_NAME] or "unnamed"


def url_of(printed: str, fields: Mapping[str, str]) -> str | None:
    verb, _, rest = printed.partition(" /")
    return fields.get("url") or (f"/{rest}" if rest and verb in REQUEST_METHODS else None)
