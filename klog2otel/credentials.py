"""Masks the credentials in a text, and leaves every other character as it is.

`Presenter` does this to all that it shows, and a notice or an error to its message. Code that cuts
a text does it first, as `shortened` does: half a URL no longer shows which part was its password.
"""

import re
import string
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

MASK = "***"

_QUOTE = r"""\\{0,7}["'`]"""  # each logger that passes a text on escapes its quotes again
_MAY_QUOTE = f"(?:{_QUOTE})?"
_IN_URL = r"""(?:(?!:\\?/\\?/)[^\s"`])"""  # up to the next URL of a list
# An unquoted value ends at a space, at a quote, or where the next key begins.
_NEXT_KEY = r"[&;,][\w .-]{1,40}[=:]|\\u0026"
_BARE = rf"""(?:(?!{_NEXT_KEY}|[,;:)\]}}']{{0,8}}+(?:[\s"`]|\\{{1,7}}["']|$))\S)++"""
_VALUE = (
    rf"(?P<quote>{_QUOTE})?"
    rf"(?P<secret>(?(quote)(?:(?!(?P=quote))(?:\\.|.))++|{_BARE}))"
)
_SECRET_NAME = (
    r"(?i:pass(?:word|wd|phrase)|pwd|(?<![a-z])pass|token|secret|signature|credential"
    r"|(?:api|access|account|auth|join|secret|private|certificate|encryption)[-_]?key|key-data)"
)
_HINTS_OF_NAME = ("pass", "pwd", "token", "secret", "signature", "credential", "key")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SETTING = (
    r"(?i:true(?:\|false)?|false|<?nil>?|null|none|simple|\*+|\W?(?:masked|redacted)\W?|[\[{(&<].*)"
)
_PATH = r"/[a-z]+(?:/[\w.-]+)*|[A-Z]:\\.*"
_OBJECT_NAME = r"[a-z0-9][a-z0-9.-]*"
_RANDOM = r"(?=.*\d)(?=.*[A-Z])(?=.*[a-z])[\w.~+/=-]{12,}"  # no object has such a name
_JUDGED_LENGTH = 300  # characters of a value that decide whether it is a secret
_PROSE = (
    "and are argument can cannot flag for has if in instead is must not option or required should"
    " string to value was when will with"
).split()


def _named_secret(name: re.Match[str]) -> re.Match[str] | None:
    """The value after a name such as `password`, unless it is no secret."""
    value_at, text, start = _compiled(_VALUE).match, name.string, name.end()
    beginning = value_at(text, start, start + _JUDGED_LENGTH)
    return value_at(text, start) if beginning and _is_secret(name, beginning) else None


def _is_secret(match: re.Match[str], found: re.Match[str]) -> bool:
    """Kubernetes often writes `token` and `secret`, and seldom before such a value."""
    value, sign, is_quoted = found["secret"], match["sign"], bool(found["quote"])
    before = match.string[max(match.start() - 80, 0) : match.start()]
    start = len(before.rstrip(_NAME_CHARACTERS))
    name, before = (before[start:] + match["name"]).lower(), before[:start]
    is_password = "pass" in match["name"].lower()
    is_setting = not (is_password and value[0] in "[{(&<") and _compiled(_SETTING).fullmatch(value)
    if is_setting or name.endswith(("continuetoken", "initial-cluster-token")):
        return False
    if before.endswith(("?", "&")):
        return True
    if name.endswith(("key", "pwd")) and _compiled(_PATH).fullmatch(value):
        return False
    is_prose = sign.strip() == ":" and sign.endswith(" ") and not is_quoted
    if name.endswith("secret") and not _compiled("client|cluster|shared|api|app|jwt").search(name):
        namespace = f"(?:{_OBJECT_NAME}/)" + ("?" if is_quoted or ":" in sign else "")
        if _compiled(namespace + _OBJECT_NAME).fullmatch(value):
            return False
    if "=" in sign:
        return True
    if ":" not in sign:
        if name.startswith("--"):
            return value[0] != "-" and value not in _PROSE
        return is_quoted and sign == " " and bool(_compiled(_RANDOM).fullmatch(value))
    if before.endswith(("/", ":")) and match["name"].islower():  # a path or a user's name ends
        return False
    if not is_prose or (is_password and before.isspace()):
        return True
    is_error = match.string.startswith(":", found.end()) or _compiled(r"[a-z.:-]*/").match(value)
    return not is_error and bool(_compiled(r"(?=.*\d)(?=.*[A-Za-z]).{6}").match(value))


def _encoded_secret(match: re.Match[str]) -> re.Match[str] | None:
    """A parameter that holds a credential once it is decoded. `exec` has one for each word."""
    encoded = match["secret"]
    text = unquote_plus(unquote_plus(encoded.replace("&command=", " ")))
    return match if text != encoded and _masked_as(_PLAIN_KINDS, text) != text else None


class _Kind(NamedTuple):
    hints: tuple[str, ...]  # a text without one of these, in lower case, is not searched
    pattern: str
    # Gives the match whose group `secret` is masked.
    locate: Callable[[re.Match[str]], re.Match[str] | None] = lambda match: match


_PLAIN_KINDS = (
    _Kind(  # kine's arguments are whole objects, Secrets too
        ("slow sql", "query ", "exec "),
        r"(?:Slow SQL[^\['\n]{0,5000}+|\b(?:QUERY(?: ROW)?|EXEC(?: \(try: \d+\))?) (?=\[))"
        r"(?P<secret>.+)",
    ),
    _Kind(  # a log shipper quotes the audit event that it cannot parse
        ("requestobject", "responseobject"),
        rf"[rR]e(?:quest|sponse)Object{_QUOTE} ?(?::|=>)(?P<secret>.+)",
    ),
    _Kind(
        ("private key-",),
        r"-BEGIN [A-Z ]{0,20}PRIVATE KEY-+(?P<secret>(?s:.+?))(?=-----END|\Z)",
    ),
    _Kind(  # People paste passwords unescaped, so `/`, `?` and `@` may all stand inside one.
        ("@",),
        r":(?:(?<=https:)|(?<=http:)|(?<!https:)(?<!http:)(?<!kube:)(?P<other>))\\?/\\?/(?P<secret>"
        rf"""[^\s"`/:\[]{{0,256}}:(?(other)|(?!\d+[/?,])){_IN_URL}{{0,2000}}|[^\s"`/,]{{1,2000}})"""
        r"@(?!sha256:)",
    ),
    _Kind(  # MySQL's form, and an address without its scheme
        ("@",),
        rf"(?<![\w.%-])(?P<secret>[\w.%-]{{1,64}}+:(?!//)(?=[^ @]{{0,256}}+@){_IN_URL}{{1,256}})"
        r"@(?=(?:tcp[46]?|unix)?\(|/\w|(?!sha256)[\w.-]{1,253}:\d{2,5}\b)",
    ),
    _Kind(  # a URL that was cut inside its password
        ("://",),
        r"""(?m)(?<!kube)://(?P<secret>[\w.%-]{1,64}:(?![\d:]*+(?:[/?,.;)\]'\\…]|$))[^\s"`@…]{1,256}+)…?$""",
    ),
    _Kind(  # curl's and etcdctl's flag, in a command that sudo has logged
        ("curl ", "etcdctl "),
        rf"""(?<!\S)(?:-u|--user)[ =]["']?[\w.@-]{{1,64}}:(?P<secret>{_BARE})""",
    ),
    _Kind(("invalid port",), rf'invalid port {_QUOTE}:(?P<secret>[^"\\]+)'),  # Go took it for one
    _Kind(
        ("bearer", "basic", "authorization"),
        rf"(?i:authorization{_MAY_QUOTE}[:=] ?\[?{_MAY_QUOTE}(?:bearer|basic|token|negotiate) +"
        r"|\b(?:bearer|basic)(?: +|%20)(?=[\w.~+/=-]{8})(?-i:(?=.[a-z-]*+[A-Z0-9=]|[a-z]{20})))"
        r"(?P<secret>[\w.~+/=-]+)",
    ),
    _Kind(("cookie",), rf"""\bCookie{_MAY_QUOTE}: ?\[?{_MAY_QUOTE}(?P<secret>\w+=[^"'\]\\\n]+)"""),
    _Kind(
        _HINTS_OF_NAME,
        rf"""(?P<name>{_SECRET_NAME})(?P<sign>{_MAY_QUOTE}(?: = |=|: ?)|{_QUOTE}, ?| )"""
        rf"(?:\[(?={_QUOTE}))?",
        _named_secret,
    ),
    _Kind(  # a header in Go's map, a container's variable, and a registry's login
        (*_HINTS_OF_NAME, 'auth"', "auth\\"),
        rf"(?:-(?:Token|Api-?[Kk]ey|Secret|Password):\["
        rf"|{_QUOTE}auth{_QUOTE}: ?{_QUOTE}"
        rf"|(?:PASSWORD|PASS|TOKEN|SECRET|_KEY){_MAY_QUOTE}, ?{_MAY_QUOTE}[Vv]alue{_MAY_QUOTE}: ?"
        rf"{_MAY_QUOTE})"
        r"""(?P<secret>[^\s"\\,\]}]+)""",
    ),
    _Kind(
        ("sig=", "key=", "auth=", "code=", "jwt="),
        rf"(?:(?:[?&]|\\u0026)(?:sig|key|auth|code|jwt)|^sig|^key(?==[\w-]{{20}}))=(?P<secret>{_BARE})",
    ),
    _Kind(("eyj",), r"(?<![A-Za-z0-9_-])(?P<secret>eyJ[\w-]{8,}+\.[\w-]{2,}+(?:\.[\w-]++)*)"),
    _Kind(("k10",), rf"\bK10[0-9a-f]{{8,64}}::(?P<secret>{_BARE})"),  # k3s and rke2
    _Kind(  # A bootstrap token. An event's name is alike, but ends in a time in hexadecimal.
        (".",),
        r"\.(?<=(?<![\w.-])[a-z0-9]{6}\.)(?=[a-z]{0,15}\d)(?!1[0-9a-f]{15})"
        r"(?P<secret>[a-z0-9]{16})(?![\w-]|\.\w)",
    ),
    _Kind(  # the tokens of EKS, GKE, OpenShift, Vault, GitHub, Slack, Tailscale, and a WebSocket's
        ("k8s-aws", "ya29.", "sha256~", "hvs.", "ghp_", "hooks.slack", "tskey-", "bearer.auth"),
        r"\b(?:k8s-aws-v1\.|ya29\.|(?<!tokens/)sha256~|hvs\.|ghp_|hooks\.slack\.com/services/"
        r"|tskey-|bearer\.authorization\.k8s\.io\.)(?P<secret>[\w./-]{16,})",
    ),
)
_ENCODED = _Kind(
    ("%", "command="), r"""=(?P<secret>(?:[^\s"\\&=,]++|&command=)++)""", _encoded_secret
)
_KINDS = (_ENCODED, *_PLAIN_KINDS)
_HINTS = tuple(dict.fromkeys(hint for kind in _KINDS for hint in kind.hints))


def masked(text: str) -> str:
    """It keeps its number of lines."""
    return _masked_as(_KINDS, text)


def masked_value(key: str, value: str) -> str:
    """A field's value, whose key may be all that shows it to be a credential."""
    if is_secret_name(key) and masked(pair := f'{key}="{value}"') != pair:
        return MASK
    return masked(value)


@lru_cache(maxsize=256)
def is_secret_name(key: str) -> bool:
    return bool(_compiled(f"{_SECRET_NAME}$").search(key))


def _masked_as(kinds: tuple[_Kind, ...], text: str) -> str:
    lower = text.lower()
    if not (hints := {hint for hint in _HINTS if hint in lower}):
        return text
    for kind in kinds:
        if not hints.isdisjoint(kind.hints):
            text = _without(kind, text)
    return text


def _without(kind: _Kind, text: str) -> str:
    pieces: list[str] = []
    done = 0
    for match in _compiled(kind.pattern).finditer(text):
        if match.start() >= done and (found := kind.locate(match)):
            start, end = found.span("secret")
            pieces += text[done:start], MASK, "\n" * text.count("\n", start, end)
            done = end
    return "".join(pieces) + text[done:]


_compiled = cache(re.compile)  # on first use, since most runs need few of them
