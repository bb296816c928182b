from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_chaos.runner.clock import Clock

STEPS = st.lists(
    st.tuples(st.just("wall"), st.integers(0, 1000))
    | st.tuples(st.just("advance"), st.integers(0, 5000))
    | st.tuples(st.just("running"), st.booleans())
)


@given(STEPS)
@settings(derandomize=True)
def test_it_counts_wall_time_only_while_running_and_never_goes_back(steps):
    wall, expected, running = 0, 0, False
    clock = Clock(lambda: wall)
    for step, value in steps:
        if step == "wall":
            wall += value
            expected += value if running else 0
        elif step == "advance":
            clock.advance_to(value)
            expected = max(expected, value)
        else:
            clock.running = running = value
        assert clock.now() == expected
