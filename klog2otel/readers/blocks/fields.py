"""`key:value,key:value`, printed with no escaping."""

import re

_NAME = r"[A-Za-z_][\w.-]{0,63}+"
_NEXT_KEY = re.compile(rf",(?={_NAME}:(?!//))", re.ASCII)
_KEY = re.compile(rf",({_NAME}):(?!//)", re.ASCII)

# These values are free text, and may hold `,word:` themselves. Only a known key ends one.
_FREE_TEXT = {
    "err": frozenset({"count", "len"}),
    "error": frozenset({"count", "len"}),
    "user-agent": frozenset({"verb", "client", "audit-id", "accept", "protocol", "url"}),
}
NO_ERROR = ("<nil>", "")


def split_fields(text: str) -> list[tuple[str, str]]:
    """Each key and its value, in order. Joined by `:` and `,` they give the text back."""
    fields: list[tuple[str, list[str]]] = []
    open_braces = 0
    enders = None
    balanced = text.count("{") == text.count("}")
    for piece in _NEXT_KEY.split(text) if text else ():
        key, colon, value = piece.partition(":")
        if open_braces > 0 or (enders is not None and key not in enders):
            fields[-1][1].append(piece)
            open_braces += bool(open_braces) and piece.count("{") - piece.count("}")
            continue
        fields.append((key, [value]) if colon else ("", [piece]))
        enders = None if value in NO_ERROR else _FREE_TEXT.get(key)
        if balanced and value.startswith("{"):
            open_braces = value.count("{") - value.count("}")
    return [(key, ",".join(parts)) for key, parts in fields]


def parse_fields(text: str) -> dict[str, str]:
    """Of a repeated key, the first. Text with no key has the empty key."""
    if "{" not in text and (usual := _usual_fields(text)) is not None:
        return usual
    fields: dict[str, str] = {}
    for key, value in split_fields(text):
        fields.setdefault(key, value)
    return fields


def _usual_fields(text: str) -> dict[str, str] | None:
    """The short cut for text in which every key begins a field. None if that is not so."""
    parts = _KEY.split("," + text)
    keys = parts[1::2]
    fields = dict(zip(keys, parts[2::2], strict=True))
    if parts[0] or len(fields) < len(keys):
        return None
    for key, enders in _FREE_TEXT.items():
        if key in fields and key != keys[-1] and keys[keys.index(key) + 1] not in enders:
            return None
    return fields


def join_fields(fields: list[tuple[str, str]]) -> str:
    return ",".join(f"{key}:{value}" if key else value for key, value in fields)
