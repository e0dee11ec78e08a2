"""Native code computes what the same Python does."""

import ctypes

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gpumem.virtual.engine import machine_code, translator
from gpumem.virtual.engine.native.build import BUILD, Build
from gpumem.virtual.engine.native.structures import ThreadState

LIMIT = 5


def mixed(a: int, b: int) -> int:
    total = 0
    for step in range(1, a % LIMIT + 3, 2):
        total, b = total + (b << step), b ^ total
    total += step
    while b > 3 and not total & 1:
        b //= 2
    if a < b or a == 7:
        return max(total, a) - min(b, LIMIT)
    return (a and b) or (total >> 1 if a >= 100 else -1)


def on_fields(thread: ThreadState, axis: int) -> int:
    for weight in BUILD.itemsizes:
        thread.index[axis] += weight * thread.number
    return thread.index[axis]


def with_a_power(a: int) -> int:
    return a**2


def with_a_float(a: int) -> int:
    return a * 0.5


def downwards(a: int) -> None:
    for step in range(a, 0, -1):
        a += step


def with_a_typo(thread: ThreadState) -> int:
    return thread.nubmer


def one_short(a: int) -> int:
    return mixed(a)


def calling_python(a: int) -> int:
    return abs(a)


def compiled(function, build):
    text = translator.for_inlining([function], build)
    address = machine_code.load(text, lambda: machine_code.parse(text), 1)
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(address(translator.symbol(function)))


def test_arithmetic_and_control_flow_agree_with_python():
    native = compiled(mixed, Build())

    @seed(1)
    @settings(max_examples=300, deadline=None, database=None)
    @given(st.integers(0, 200), st.integers(0, 1000))
    def agree(a, b):
        assert native(a, b) == mixed(a, b)

    agree()


def test_fields_are_those_of_the_structure_and_the_build_is_a_constant():
    thread = ThreadState(index=(1, 2, 3), number=10)
    assert compiled(on_fields, Build(itemsizes=(2, 5)))(ctypes.addressof(thread), 1) == 72
    assert list(thread.index) == [1, 72, 3]


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (with_a_power, "`a ** 2`"),
        (with_a_float, "'float'"),
        (downwards, "counts upwards"),
        (with_a_typo, "nubmer"),
        (one_short, "takes 2 arguments"),
        (calling_python, "abs needs"),
    ],
)
def test_what_lies_outside_the_subset_is_named_with_its_line(function, said):
    with pytest.raises(SyntaxError) as refusal:
        translator.for_inlining([function], Build())
    assert said in refusal.value.msg
    assert refusal.value.lineno == function.__code__.co_firstlineno + 1
