"""Warning and error lines that no rule knows are grouped by shape."""

import string

import pytest
from support.incidents import records_in, written
from support.logs import ns
from support.troubles import held_up, klog, quiet, refused

from klog2otel.common.limits import MAX_ERROR_SHAPES
from klog2otel.records.facts import ErrorGroup

API = "kube-apiserver-a"


@pytest.fixture
def groups_of(tmp_path):
    return lambda log: records_in(written(tmp_path, {API: log}), ErrorGroup, year=2024)


def word(number):
    return "".join(string.ascii_lowercase[int(digit)] for digit in str(number))


def test_lines_that_differ_only_in_names_and_numbers_are_one_group(groups_of):
    lines = (
        klog(
            n, f'"Sync failed" err="pods \\"{word(n)}\\" broke at 10.0.0.{n}" pod="shop/{word(n)}"'
        )
        for n in range(30)
    )
    [group] = groups_of("".join(lines))
    assert (group.count, group.start_ns, group.end_ns) == (30, ns(0), ns(29_000))
    assert (group.example.place.line, group.is_mixed) == (1, False)


def test_other_errors_from_the_same_statement_are_other_groups(groups_of):
    log = klog(0, '"Sync failed" err="disk is full"') + klog(
        1, '"Sync failed" err="access is denied"'
    )
    assert [group.count for group in groups_of(log)] == [1, 1]


@pytest.mark.parametrize(("count", "dominates"), [(9, False), (14, False), (15, True)])
def test_a_group_dominates_with_a_fifth_of_the_lines(groups_of, count, dominates):
    [group] = groups_of("".join(klog(n - 700, "token expired") for n in range(count)) + quiet())
    assert group.dominates == dominates


def test_routine_noise_never_dominates_and_does_not_hide_its_real_twin(groups_of):
    noise = "".join(refused(n / 100, error="operation was canceled") for n in range(60))
    routine, real = groups_of(noise + "".join(refused(1 + n) for n in range(30)))
    assert (routine.count, routine.is_routine, routine.dominates) == (60, True, False)
    assert (real.count, real.is_routine, real.dominates) == (30, False, True)


def test_a_statement_with_ever_new_words_leaves_room_for_others(groups_of):
    log = "".join(klog(0, f"no user {word(n)}") for n in range(3000)) + klog(
        1, "late", caller="a.go:2"
    )
    *_, mixed, late = groups = groups_of(log)
    assert (len(groups), mixed.count, mixed.is_mixed, late.example.text) == (22, 2980, True, "late")


def test_lines_past_the_limit_on_shapes_are_still_counted(groups_of):
    count = MAX_ERROR_SHAPES + 500
    groups = groups_of("".join(klog(0, "failed", caller=f"a.go:{n}") for n in range(count)))
    assert (len(groups), sum(group.count for group in groups)) == (MAX_ERROR_SHAPES + 1, count)


def test_only_errors_that_began_with_an_incident_are_shown_with_it(find_incidents):
    log = (
        klog(-700, "always")
        + quiet()
        + klog(1, "always")
        + klog(1, "fan stopped")
        + klog(60, "later")
    )
    [incident] = find_incidents({API: log, f"audit/{API}": held_up(0, 4)})
    assert [group.example.text for group in incident.new_errors] == ["fan stopped"]
