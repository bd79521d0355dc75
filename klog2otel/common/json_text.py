"""JSON, read and written by msgspec."""

import msgspec

from_json = msgspec.json.Decoder().decode
to_json = msgspec.json.encode

NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)  # what `from_json` raises
