"""What a card's compiler refuses is refused here, and what is left out is refused by name."""

import math
import random

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from gpumem.errors import Unsupported, UserError
from gpumem.virtual import numba_cuda as cuda


def plain(x):
    return x


@cuda.jit(device=True)
def countdown(n):
    return 0 if n == 0 else countdown(n - 1)


@numba.extending.register_jitable
def overloaded(x):
    return x


def kernel(body):
    names = {**globals(), "TABLE": np.ones(3), "SIZES": [1], "math": math, "random": random}
    exec(f"def kernel(a, n):\n    {body}", names)
    return cuda.jit(names["kernel"])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return a[0]", "void return type"),
        ("a[0] = np.zeros(3)[0]", "cannot allocate"),
        ("a[0] = [1, 2][n]", "makes a list"),
        ("a[0] = np.random.random()", "on the host"),
        ("a[0] = random.random()", "random is not available"),
        ("a[0] = np.sqrt(a[1])", "Use math.sqrt"),
        ("a += 1", "whole arrays"),
        ("a[0] = (a + a)[0]", "whole arrays|add"),
        ("a[a[0]] = 1", "index is a float"),
        ("a[math.floor(a[0])] = 1", "index is a float"),
        ("TABLE[0] = 1", "readonly"),
        ("a[0] = SIZES[0]", "cannot use a list"),
        ("a[0] = plain(1)", "device function"),
        ("a[0] = missing", "'missing' is not defined"),
        ("a[0] = cuda.threadidx.x", "Unknown attribute 'threadidx'"),
        ("a[0] = cuda.grid(n)", "constant 1, 2 or 3"),
        ("a[0] = cuda.grid()", "missing 1 required"),
        ("cuda.shared.array(n, np.float32)[0] = 1", "must be a constant"),
        ("cuda.shared.array(20000, np.float32)[0] = 1", "49,152"),
        ("cuda.atomic.xor(a, 0, 1)", "not float32"),
        ("cuda.atomic.add(a[0], 0, 1)", "an array first"),
        ("print(a)", "prints numbers"),
        ("cuda.synchronize()", "synchronize"),
    ],
)
def test_what_a_card_cannot_compile_is_a_typing_error(bench, body, words):
    with pytest.raises(TypingError, match=words):
        bench.run(kernel(body), 1, 1, bench.zeros(3), 1)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("a[0] = cuda.match_any_sync(-1, a[0])", "cuda.match_any_sync"),
        ("cuda.cg.this_grid().sync()", "cuda.cg"),
        ("a[0] = cuda.random.rotl(n, 1)", "cuda.random.rotl"),
        ("a[0] = cuda.bfloat16(1)", "cuda.bfloat16"),
        ("a[0] = np.float16(1)", "float16"),
        ("a[0] = countdown(n)", "recursion"),
        ("a[0] = overloaded(n)", "overloaded"),
        ("np.sin(a, a)", "sin on whole arrays"),
        ("a[0] = a.argmax()", "argmax"),
    ],
)
def test_what_is_left_out_is_refused_by_name(bench, body, name):
    with pytest.raises(Unsupported, match=name):
        bench.run(kernel(body), 1, 1, bench.zeros(3), 1)


def test_wrong_arguments_are_named(bench):
    fine = kernel("a[0] = n")
    with pytest.raises(TypeError, match=r"kernel\(a, n\) takes 2 arguments"):
        bench.run(fine, 1, 1, bench.zeros(3))
    with pytest.raises(TypingError, match="cannot take a list"):
        bench.run(fine, 1, 1, [1.0], 1)


def test_a_device_name_called_on_the_host_says_so():
    with pytest.raises(UserError, match="only inside a kernel"):
        cuda.grid(1)
