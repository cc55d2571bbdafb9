"""The cache is cut down in steps that llama.cpp does not copy."""

from itertools import pairwise

from unbraid._backends.unwinding import Unwinding

OLD = "system " * 50 + "old " * 2000


def steps(prompt, bytes_per_token=1 << 20):
    unwinding = Unwinding(bytes_per_token)
    unwinding.cached = OLD
    return list(unwinding.steps_before(prompt))


def test_each_step_keeps_over_half_and_none_loses_what_is_shared():
    lengths = [len(OLD), *map(len, steps("system " * 50 + "new")), 350]
    assert all(before >= after > before / 2 for before, after in pairwise(lengths))


def test_nothing_is_sent_for_a_continuation_or_within_the_allowance():
    assert steps(OLD + "more") == steps("new", bytes_per_token=10) == []
