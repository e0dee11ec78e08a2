"""bad-free, use-after-free, leak and device-pointer-on-host."""

import pytest

from gpumem.watch import DevicePointerOnHost


def test_a_second_free_names_the_first(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        alias = a_d
        ok(rt.cudaFree(a_d))
        ok(rt.cudaFree(alias))  # <-
    """
    mend = {"cudaFree(alias)": "cudaFree(0)"}
    mistake("bad-free", source, mend=mend, says=["twice", "freed at line"], card=True)


def test_a_free_of_an_interior_pointer_is_not_also_a_leak(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        print(rt.cudaFree(a_d + 16))  # <-
    """
    mistake("bad-free", source, mend={" + 16": ""}, says=["16 bytes inside a_d"], card=True)


def test_a_free_of_a_numpy_array_is_named(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        ok(rt.cudaFree(a.ctypes.data))  # <-
    """
    mistake("bad-free", source, mend={"a.ctypes.data": "a_d"}, says=["address of a"], card=True)


def test_the_wrong_free_for_pinned_memory_names_the_right_one(mistake):
    source = """
        host = ok(rt.cudaMallocHost(4000))
        print(rt.cudaFree(host))  # <-
    """
    mend = {"cudaFree(": "cudaFreeHost("}
    mistake("bad-free", source, mend=mend, says=["Use cudaFreeHost"], card=True)


def test_a_copy_from_a_freed_block_names_the_free(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        ok(rt.cudaMemset(a_d, 0, 4000))
        ok(rt.cudaFree(a_d))
        ok(rt.cudaMemcpy(c.ctypes.data, a_d, 4000, D2H))  # <-
    """
    mend = {"ok(rt.cudaFree(a_d))": "", "# <-": "; ok(rt.cudaFree(a_d))"}
    mistake("use-after-free", source, mend=mend, says=["reads from a_d", "freed at"], card=True)


def test_a_kernel_on_a_freed_block_is_named_once(mistake):
    source = """
        def upload(array):
            address = ok(rt.cudaMalloc(array.nbytes))
            ok(rt.cudaMemcpy(address, array, array.nbytes, H2D))
            ok(rt.cudaFree(address))
            return address
        a_d = upload(a)
        for _ in range(3):
            bump[4, 256](f32(a_d))
        pass
    """
    mend = {"ok(rt.cudaFree(address))": "", "pass": "ok(rt.cudaFree(a_d))"}
    mistake("use-after-free", source, mend=mend, at="x[i] += 1", says=["freed at"], card=True)


def test_the_address_of_a_temporary_array_is_used_after_its_free(mistake):
    source = """
        a_d, kept = ok(rt.cudaMalloc(4000)), a + 1
        ok(rt.cudaMemcpy(a_d, (a + 1).ctypes.data, 4000, H2D))  # <-
        ok(rt.cudaFree(a_d))
    """
    mistake("use-after-free", source, mend={"(a + 1)": "kept"}, says=["temporary"], card=True)


def test_a_block_never_freed_leaks_at_its_allocation(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        c_d = ok(rt.cudaMalloc(4000))  # <-
        ok(rt.cudaFree(a_d))
        pass
    """
    mend, says = {"pass": "ok(rt.cudaFree(c_d))"}, ["c_d (4,000 bytes", "`cudaFree(c_d)`"]
    mistake("leak", source, mend=mend, says=says, card=True)


def test_a_leak_says_when_its_variable_was_overwritten(mistake):
    source = """
        a_d = ok(rt.cudaMalloc(4000))
        b_d = ok(rt.cudaMalloc(4000))  # <-
        ok(rt.cudaMemset(b_d, 0, 4000))
        b_d = a_d
        ok(rt.cudaFree(b_d))
    """
    mend, says = {"b_d = a_d": "ok(rt.cudaFree(a_d))"}, ["lost when b_d was given another"]
    mistake("leak", source, mend=mend, says=says, card=True)


def test_freeing_each_item_of_one_block_is_an_interior_free(mistake):
    source = """
        table = ok(rt.cudaMalloc(64))
        for k in range(4):
            ok(rt.cudaFree(table + 16 * k))  # <-
    """
    says = ["16 bytes inside table", "already freed"]
    mistake("bad-free", source, mend={"range(4)": "range(1)"}, says=says, card=True)


def test_the_blocks_that_a_loop_leaks_are_one_finding(mistake):
    source = """
        for _ in range(50):
            scratch = ok(rt.cudaMalloc(2000))  # <-
        ok(rt.cudaFree(scratch))
    """
    mend = {"ok(rt.cudaFree": "    ok(rt.cudaFree"}
    mistake("leak", source, mend=mend, says=["49 allocations", "98,000 bytes"], card=True)


def test_an_early_return_leaks_pinned_memory(mistake):
    source = """
        def work(size):
            err, host = rt.cudaMallocHost(64)  # <-
            if size == 0:
                return
            rt.cudaFreeHost(host)
        work(0)
    """
    mistake("leak", source, mend={"work(0)": "work(1)"}, says=["cudaFreeHost(host)"], card=True)


@pytest.mark.parametrize(
    "use",
    [
        "ctypes.c_float.from_address(p).value",
        "np.frombuffer((ctypes.c_char * 4000).from_address(p), np.float32).sum()",
        "ctypes.cast(p, ctypes.POINTER(ctypes.c_float))[3]",
        "ctypes.cast(p, ctypes.POINTER(ctypes.c_float))[3] = 1",
        "ctypes.cast(ctypes.c_void_p(p), ctypes.POINTER(ctypes.c_int)).contents",
        "np.ctypeslib.as_array(ctypes.cast(p, ctypes.POINTER(ctypes.c_float)), (n,)).sum()",
        "ctypes.string_at(p + 8, 4)",
        "ctypes.memmove(c.ctypes.data, p, 4000)",
        "ctypes.memset(p, 0, 4000)",
    ],
)
def test_host_code_is_stopped_from_following_a_device_address(mistake, use):
    source = f"""
        p = ok(rt.cudaMalloc(4000))
        {use}  # <-
        ok(rt.cudaFree(p))
    """
    mend = {"cudaMalloc": "cudaMallocHost", "cudaFree": "cudaFreeHost"}
    ran = mistake("device-pointer-on-host", source, mend=mend, says=["p through"], card=True)
    assert isinstance(ran.error, DevicePointerOnHost)
