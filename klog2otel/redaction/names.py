"""Stand-ins, and the values that hold nothing but names."""

import hmac
import re

from klog2otel.redaction import well_known

WORD = r"[^\W_](?:[\w.@%+-]*[^\W_])?"  # so a host name or an IPv4 address is one word

_HEX = "[0-9A-Fa-f]"
_GROUP = rf"{_HEX}{{1,4}}"
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_HAS_TWO_COLONS = rf"(?=(?:(?:{_GROUP}:)?{_GROUP})?::|{_GROUP}:{_GROUP}:{_HEX})"
_IS_NO_TIME = r"(?!\d\d:\d\d:\d\d(?!:[\w:]))"
# It may follow a colon, as in `client:fd00::7`. A MAC address passes for one too.
IPV6 = (
    rf"(?:(?<![^\W_])|(?<=\\[nt])){_HAS_TWO_COLONS}{_IS_NO_TIME}"
    rf"(?:::)?{_GROUP}(?:::?(?:{_IPV4}|{_GROUP})){{0,8}}(?:::|(?![^\W_]))"
)
PORT = r"(?<=:)\d{1,5}(?![.@%+-]*\w)"
UUID = rf"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"

# An IPv6 address, a port or a word: the parts of a value that are kept or replaced as a whole.
ANY_PART = re.compile(rf"{IPV6}|(?P<port>{PORT})|{WORD}")
_IS_UUID = re.compile(UUID).fullmatch
_KIND_OF_USER = re.compile(r"system:(?:serviceaccount:|node:)?")
_RELEASE = re.compile(r"v?\d{1,4}(?:\.\d{1,4}){1,2}(?!\.?\d)")  # a fourth number makes an address


class Names:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def stand_in(self, word: str) -> str:
        """Users compare new output with stored output, so never change what is hashed."""
        digest = hmac.digest(self._key, word.encode(errors="replace"), "sha256")
        return f"x-{digest[:5].hex()}"

    def name(self, value: str) -> str:
        """Each word on its own, so that `shop/cart` shows the stand-ins of `shop` and `cart`."""
        return ANY_PART.sub(self._part, value)

    def user(self, user: str) -> str:
        if user in well_known.USERS:
            return user
        kind = _KIND_OF_USER.match(user)
        return kind[0] + self.name(user[kind.end() :]) if kind else self.name(user)

    def user_agent(self, agent: str) -> str:
        """The program and its release. The rest is left out."""
        program, _, rest = agent.partition("/")
        release = _RELEASE.match(rest)
        return f"{self.name(program)}/{release[0]}" if release else self.name(program)

    def version(self, version: str) -> str:
        """Without a suffix, which may name a vendor or a private build."""
        release = _RELEASE.match(version)
        return release[0] if release else self.name(version)

    def flow(self, name: str) -> str:
        return name if name in well_known.FLOWS else self.name(name)

    def audit_id(self, value: str) -> str:
        """A client may send an id of its own, and put anything in it."""
        return value if _IS_UUID(value) else self.name(value)

    def file(self, path: str) -> str:
        folders, slash, file = path.rpartition("/")
        return f"{self.name(folders)}{slash}{self.stand_in(file)}.log"

    def _part(self, match: re.Match[str]) -> str:
        word = match[0]
        return word if match["port"] or well_known.is_well_known(word) else self.stand_in(word)
