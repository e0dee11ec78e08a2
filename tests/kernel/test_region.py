"""The written shadow agrees with a flag for every byte."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumem.virtual.engine.region import Region

SIZE = 150
offsets = st.integers(0, SIZE) | st.just(0)
steps = st.tuples(st.sampled_from(["mark", "copy", "elements"]), offsets, offsets, offsets)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), steps), max_size=8))
def test_marks_and_copies_are_exact_to_the_byte(program):
    regions = [Region(0, SIZE, "device", np.empty(SIZE, np.uint8)) for _ in range(2)]
    flags = np.zeros((2, SIZE), bool)
    for to, source, (action, start, other, short_by) in program:
        to, source = int(to), int(source)
        size = max(0, SIZE - max(start, other) - short_by)
        if action == "mark":
            regions[to].mark_written(start, size)
            flags[to, start : start + size] = True
        elif action == "copy":
            regions[to].copy_written(start, regions[source], other, size)
            flags[to, start : start + size] = flags[source, other : other + size].copy()
        else:
            marks = np.arange(size // 4, dtype=np.uint8) % 2
            regions[to].mark_elements(start, marks, 4)
            flags[to, start : start + size // 4 * 4] |= np.repeat(marks, 4).astype(bool)
        assert regions[to].unwritten(other, size) == (~flags[to, other : other + size]).sum()
        assert regions[to].unwritten() == (~flags[to]).sum()


def test_memory_that_the_host_can_write_counts_as_written():
    assert Region(0, 8, "pinned", np.empty(8, np.uint8)).unwritten() == 0
