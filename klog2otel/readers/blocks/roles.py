"""What each step and nested trace of kube-apiserver stands for. A new one needs a row here."""

from functools import lru_cache

from klog2otel.readers.blocks.names import STORAGE_LIST, STORAGE_READ, WEBHOOK_CALLS
from klog2otel.records.operations import Role

# By the beginning of the name.
_ROLES = {
    Role.STORAGE_CALL: ("Txn call", "Transaction committed", "Get call"),
    Role.STORAGE_RELOAD: ("initial value restored", "Retry value restored"),
    Role.IMPLIED_READ: (STORAGE_READ,),
    Role.STORAGE_LIST: (STORAGE_LIST,),
    Role.PREPARATION: ("Transaction prepared",),
    Role.IMPLIED_STORAGE: (
        "GetToList etcd3",
        "Listing from storage done",
        "TransformToStorage succeeded",
    ),
    Role.WEBHOOK: WEBHOOK_CALLS,
    Role.SERIALIZATION: (
        "Conversion done",
        "limitedReadBody",
        "Encode succeeded",
        "decode succeeded",
        "Decode succeeded",
        "Decode failed",
        "SerializeObject",
        "Write call",
        "Writing http response done",
        "Writing initial events done",
        "Transformed response object",
    ),
}

# A handler prints these only after its storage call came back without an error.
SUCCESS_STEPS = frozenset(
    (
        "About to write a response",
        "Get call succeeded",
        "Listing from storage done",
        "Object stored in database",
        "Object deleted from database",
        "Transformed response object",
        "Write to database call succeeded",
        "Writing http response done",
    )
)

# Calls that some releases print as blocks of their own, and the requests that can make each.
VERBS_OF_CALL: dict[str, tuple[str, ...]] = {
    "GuaranteedUpdate etcd3": ("Update", "Patch", "Delete", "Create"),
    "Create etcd3": ("Create", "Update", "Patch"),
    "GetToList etcd3": ("List",),
    STORAGE_LIST: ("List", "Delete", "DeleteCollection"),
    "cacher.GetList": ("List",),
    "SerializeObject": (),  # only its audit id tells
    **dict.fromkeys(WEBHOOK_CALLS, ("Create", "Update", "Patch", "Delete")),
}
VERBS_OF_ADMISSION = {
    "CREATE": ("Create", "Patch"),
    "UPDATE": ("Update", "Patch"),
    "DELETE": ("Delete",),
}


@lru_cache(maxsize=1024)
def role_of(name: str) -> Role:
    return next((role for role, names in _ROLES.items() if name.startswith(names)), Role.OTHER)
