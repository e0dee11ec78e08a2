import array
import ctypes
import types
import weakref

import numpy as np
import pytest

from gpumem.host import arrays, site, variables
from gpumem.host.patches import Patches


@pytest.fixture(autouse=True)
def noting():
    with Patches() as patches:
        arrays.start_noting(patches)
        yield


def test_a_bare_address_gives_the_size_and_type_of_its_array():
    held = {"deep": [[np.zeros(100, np.float32)]]}
    found = arrays.find(held["deep"][0][0].ctypes.data + 40)
    assert (found.nbytes, found.dtype, found.dangling) == (400, "float32", False)


def test_a_dead_slice_of_a_live_array_is_not_dangling():
    whole = np.zeros(100)
    found = arrays.find(whole[10:20].ctypes.data)
    assert (found.nbytes, found.room, found.dangling) == (80, 720, False)


def test_the_address_of_a_temporary_is_dangling():
    address = np.zeros(100_000).ctypes.data
    assert arrays.find(address).dangling


def test_a_strided_view_is_known_not_to_be_contiguous():
    whole = np.zeros(100)
    assert not arrays.find(whole[::2].ctypes.data).contiguous


def test_other_buffers_are_found_among_the_variables():
    numbers, floats = array.array("i", range(8)), (ctypes.c_float * 5)()
    holder = types.SimpleNamespace(value=ctypes.c_double())
    addresses = numbers.buffer_info()[0], ctypes.addressof(floats), ctypes.addressof(holder.value)
    found = list(map(arrays.find, addresses))
    assert [(one.room, one.dtype) for one in found] == [(32, ""), (20, ""), (8, "")]


def test_padding_in_a_record_is_counted():
    record = np.zeros(2, np.dtype([("p", np.uint64), ("n", np.int32)], align=True))
    assert arrays.pointer(record).array.padding == 4


def test_looking_at_a_function_does_not_keep_its_arrays_alive():
    data = np.zeros(4)
    alive = weakref.ref(data)
    assert "data" in variables.addresses(variables.of_frame(site.student_frame()))
    del data
    assert alive() is None
