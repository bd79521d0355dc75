from itertools import permutations

import pytest

from klog2otel.sources.rotation import in_rotation_order, log_name

OLDEST_FIRST = [
    ["a.log.10.gz", "a.log.2.gz", "a.log.1", "a.log"],
    ["syslog.2.gz", "syslog.1", "syslog"],
    ["0.log.20240301-100000.gz", "0.log.20240301-110000", "0.log"],
    ["x.log-20240301", "x.log-20240302", "x.log"],
    ["audit-2024-03-01T10-00-00.000.log", "audit-2024-03-01T11-00-00.000.log", "audit.log"],
    ["api-10.0.0.1.2", "api-10.0.0.1.1", "api-10.0.0.1"],
    [
        "logs/rotated/9.log.20240301-100000.gz",
        "logs/rotated/10.log.20240301-110000",
        "logs/current.log",
    ],
]


@pytest.mark.parametrize("parts", OLDEST_FIRST, ids=lambda parts: parts[0])
def test_parts_are_one_log_in_whatever_order_they_come(parts):
    assert {log_name(part) for part in parts} == {parts[-1]}
    for given in permutations(parts):
        assert in_rotation_order(given, str) == [parts]


@pytest.mark.parametrize(
    "names",
    [
        ("api-10.0.0.1", "api-10.0.0.2"),
        ("api-10.0.0.1.gz", "api-10.0.0.2.gz"),
        ("api-20240301-10.0.0.1.log", "api-20240301-10.0.0.2.log"),
        ("api-v1.28.3", "api-v1.28.4"),
        ("api-1.28", "api-1.29"),
        ("a/x.log.1", "b/x.log"),
        ("0.log", "1.log"),
        ("logs/current.log", "logs/previous.log"),
    ],
)
def test_different_logs_stay_apart_and_are_sorted(names):
    assert in_rotation_order(names[::-1], str) == [[name] for name in names]
