"""Which files count as one folder. A known layout spreads a control plane over many real ones."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from klog2otel.sources.discovery import Location
from klog2otel.sources.rotation import log_name

Log = list[Location]  # its rotated parts, oldest first

_POD = r"[^/]+_[^/]+_[0-9a-f-]{8,}/[^/]+/[0-9]+\.log[^/]*"
_CONTAINER = r"[^/]+_[^/]+_[^/]+-[0-9a-f]{12,64}\.log[^/]*"
_ON_NODE = rf"(?:(?:pods/)?{_POD}|containers/{_CONTAINER})"
_KIND_NODE = r"[^/]+-(?:control-plane|worker)[0-9]*/"

# For each layout: a log that gives its root away, and the paths from that root that belong to it.
_LAYOUTS = [
    (re.compile(rf"(.*?/){telling}"), re.compile(members))
    for telling, members in (
        # must-gather
        (r"namespaces/[^/]+/pods/[^/]+/[^/]+/[^/]+/logs/.+", r".+"),
        # kind export logs
        (_KIND_NODE + _ON_NODE, rf"{_KIND_NODE}.+"),
        # /var/log, or a copy of /var/log/pods
        (_ON_NODE, rf"{_ON_NODE}|[^/]+|(?:[^/]+/){{0,2}}[^/]*audit[^/]*(?:/[^/]+)?"),
    )
]


class Folder(NamedTuple):
    path: str
    is_layout: bool


def by_folder(logs: Iterable[Log]) -> dict[Folder, list[Log]]:
    paths = [(_path_of(log), log) for log in logs]
    members_of = dict(filter(None, (_layout_shown_by(path) for path, _ in paths)))
    folders: dict[Folder, list[Log]] = {}
    for path, log in paths:
        folders.setdefault(_folder_of(path, members_of), []).append(log)
    return folders


def _path_of(log: Log) -> str:
    return log_name(log[-1].address.partition("?")[0]).replace("\\", "/")


def _layout_shown_by(path: str) -> tuple[str, re.Pattern[str]] | None:
    for telling, members in _LAYOUTS:
        if match := telling.fullmatch(path):
            return match[1], members
    return None


def _folder_of(path: str, members_of: dict[str, re.Pattern[str]]) -> Folder:
    ancestors = [path[: slash.end()] for slash in re.finditer("/", path)]
    for root in reversed(ancestors):
        if root in members_of and members_of[root].fullmatch(path, len(root)):
            return Folder(root, is_layout=True)
    return Folder(ancestors[-1], is_layout=False)
