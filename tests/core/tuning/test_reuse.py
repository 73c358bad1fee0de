import numpy as np

from labelweave.core.tuning.reuse import ReusingRunner

CALLS = []


def scaled(values, factor):
    CALLS.append(factor)
    return values * factor


def applied(function, value):
    return function(value)


def test_equal_work_is_done_once_and_other_work_is_not_mistaken_for_it():
    CALLS.clear()
    runner, values = ReusingRunner(), np.arange(5.0)
    for array, factor in [(values, 2), (values.copy(), 2), (values, 3), (values + 1, 2)]:
        first = runner.submit("scale", scaled, array, factor)
        assert (runner.submit("scale", scaled, first, 10).result() == array * factor * 10).all()
    assert CALLS == [2, 10, 3, 10, 2, 10]


def test_memory_is_bounded_and_the_result_unused_for_longest_goes():
    CALLS.clear()
    runner, values = ReusingRunner(most_bytes=200_000), np.ones(10_000)
    for factor in [1, 2, 1, 3, 1, 2]:
        assert runner.submit("scale", scaled, values, factor).result()[0] == factor
        assert 80_000 <= runner.held_bytes <= 200_000
    assert CALLS == [1, 2, 3, 2]


def test_a_result_too_large_to_keep_does_not_push_out_the_others():
    CALLS.clear()
    runner = ReusingRunner(most_bytes=10_000)
    for size, factor in [(10, 1), (10_000, 2), (10, 1)]:
        runner.submit("scale", scaled, np.ones(size), factor)
    assert CALLS == [1, 2]


def test_lambdas_of_one_name_are_not_confused():
    runner = ReusingRunner()
    functions = [lambda value, step=step: value + step for step in (1, 2)]
    assert [runner.submit("apply", applied, function, 0).result() for function in functions] == [1, 2]
