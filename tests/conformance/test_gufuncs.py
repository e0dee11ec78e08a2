"""`guvectorize`: its results, where they are left, and the calls that it refuses."""

import numpy as np
import pytest

TABLE = np.arange(24.0).reshape(2, 3, 4)


def dot(row, weights, scale, result):
    result[0] = 0
    for k in range(row.size):
        result[0] += row[k] * weights[k] * scale


@pytest.fixture
def weigh(cuda):
    return cuda.guvectorize(["void(f8[:], f8[:], f8, f8[:])"], "(n),(n),()->()")(dot)


def test_outer_axes_are_looped_over_and_missing_ones_repeated(weigh):
    weights, scales = np.array([1.0, 0, 2, 5]), np.arange(6.0).reshape(2, 3)
    assert weigh(TABLE, weights, 2.0).tolist() == (TABLE @ weights * 2).tolist()
    assert weigh(TABLE, TABLE, scales).tolist() == ((TABLE**2).sum(2) * scales).tolist()
    assert weigh(weights, [1.0, 1, 1, 1], scales[1]).tolist() == [24, 32, 40]
    single = weigh(weights, weights, 1.0)
    assert (np.shape(single), float(single)) == ((), 30)


def test_the_result_stays_on_the_device_if_an_argument_is_there(cuda, weigh):
    rows, ones, sums = TABLE[0], np.ones(4), [6, 22, 38]
    assert weigh(cuda.to_device(rows), ones, 1.0).copy_to_host().tolist() == sums
    on_host, on_device, stream = np.zeros(3), cuda.device_array(3), cuda.stream()
    assert weigh(rows, ones, 1.0, on_host) is on_host and on_host.tolist() == sums
    assert weigh(rows, ones, 1.0, out=on_device, stream=stream) is on_device
    assert on_device.copy_to_host().tolist() == sums
    weigh(cuda.to_device(rows), ones, 2.0, out=on_host)
    assert on_host.tolist() == [12, 44, 76]


def test_matrices_several_outputs_and_narrowed_inputs(cuda):
    @cuda.guvectorize("(f4[:, :], f4[:], f4[:, :], i4[:])", "(m,n),()->(n,m),()", nopython=True)
    def flip(matrix, shift, flipped, count):
        for i in range(matrix.shape[0]):
            for j in range(matrix.shape[1]):
                flipped[j, i] = matrix[i, j] + shift[0]
        count[0] = matrix.size

    flipped, count = flip(TABLE, 0.5)
    assert (flipped.dtype, count.dtype, count.tolist()) == (np.float32, np.int32, [12, 12])
    assert flipped.tolist() == (TABLE.transpose(0, 2, 1) + 0.5).tolist()
    with pytest.raises(TypeError):
        flip(cuda.to_device(TABLE), 0.5)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((TABLE, TABLE), TypeError, "2"),
        ((TABLE, 1.0, 1.0), ValueError, "arg #2: insufficient inner dimension"),
        ((TABLE, np.ones(5), 1.0), ValueError, r"arg #2: shape\[0\] mismatch"),
        ((TABLE, TABLE[0], 1.0), ValueError, "arg #2: outer dimension mismatch"),
        ((TABLE[0], TABLE[0, :1], 1.0), ValueError, "reshape"),
        ((TABLE, TABLE, 1.0, np.ones(6)), ValueError, "output shape mismatch"),
        ((TABLE.astype("f4"), TABLE, 1.0), TypeError, "no matching signature"),
        ((TABLE, TABLE, 1), TypeError, "no matching signature"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(weigh, arguments, error, words):
    with pytest.raises(error, match=words):
        weigh(*arguments)


@pytest.mark.parametrize(
    ("signature", "options", "error"),
    [
        ("f8(f8[:], f8[:], f8, f8[:])", {}, TypeError),
        ("void(f8[:], f8[:], f8, f8[:])", {"fastmath": True}, TypeError),
        ("void(f8[:], f8[:], f8, f8[:])", {"cache": True}, TypeError),
    ],
)
def test_a_definition_that_a_gpu_cannot_take_is_refused(cuda, signature, options, error):
    with pytest.raises(error):
        cuda.guvectorize([signature], "(n),(n),()->()", **options)(dot)
