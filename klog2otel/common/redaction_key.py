"""The local key behind redaction's stand-ins. A plain hash of an address could be reversed."""

import os
from contextlib import suppress

from klog2otel.common.files import state_folder
from klog2otel.errors import OutputError, cause_of

_VARIABLE = "KLOG2OTEL_REDACT_KEY"


def redaction_key() -> bytes:
    if given := os.environ.get(_VARIABLE):
        return os.fsencode(given)
    path = state_folder() / "redact.key"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{os.urandom(6).hex()}")
            draft.touch(mode=0o600)
            draft.write_text(os.urandom(32).hex())
            with suppress(FileExistsError):  # of two first runs, one key wins
                os.link(draft, path)
            draft.unlink()
        key = path.read_bytes().strip()
    except OSError as error:
        raise OutputError(f"{path}: {cause_of(error)}; set {_VARIABLE} to a secret") from error
    if not key:
        raise OutputError(f"{path}: the redaction key is empty; delete the file")
    return key
