"""What a line's envelope or path says about the process that wrote it."""

from typing import NamedTuple


class Origin(NamedTuple):
    """Lines with different origins belong to different processes."""

    host: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    cluster: str | None = None
    unit: str | None = None  # a systemd unit or syslog tag
    stream: str | None = None  # a log stream or cloud instance, which outlasts a restart
    instance: str | None = None  # anything else that tells two writers apart, such as a pid

    def covers(self, other: "Origin") -> bool:
        """Whether `other` could be this origin, told in more detail."""
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))
