"""A pointer or view whose allocation is freed, and whose address has gone to another."""

import pytest

REUSED = """
    a_d = ok(rt.cudaMalloc(4000))
    old = f32(a_d)
    ok(rt.cudaFree(a_d))
    p_d = ok(rt.cudaMalloc(512))
    assert p_d == a_d and type(p_d) is int
    ok(rt.cudaMemset(p_d, 0, 512))
"""


def test_a_second_free_is_named_as_its_line_names_it(run):
    [finding] = run(REUSED + "    ok(rt.cudaFree(p_d)); ok(rt.cudaFree(p_d))").findings
    assert finding.what.startswith("cudaFree frees p_d twice")


def test_a_stale_free_says_what_it_freed_and_its_echo_is_left_out(run):
    [finding] = run(REUSED + "    ok(rt.cudaFree(a_d))\n    ok(rt.cudaFree(p_d))").findings
    assert finding.site.text == "ok(rt.cudaFree(a_d))"
    assert "is given a_d, which was already freed" in finding.what
    assert "frees p_d instead" in finding.what


def test_a_later_cell_is_told_which_pointer_took_its_allocation(run_cell):
    run_cell(REUSED + "    ok(rt.cudaFree(a_d))")
    [finding] = run_cell("print(rt.cudaMemset(p_d, 0, 4))").findings
    assert "writes to p_d, but it was freed at line 8 " in finding.what
    assert finding.what.endswith(", through a_d.")


@pytest.mark.parametrize(
    ("use", "says"),
    [
        ("print(rt.cudaMemcpy(a_d, a, 4000, H2D))", "The copy writes to a_d"),
        ("print(rt.cudaMemcpy(c, a_d + 16, 64, D2H))", "The copy reads from a_d"),
        ("print(rt.cudaMemcpy(p_d + 256, a_d, 64, D2D))", "The copy is given a_d"),
        ("print(rt.cudaMemset([a_d].pop(), 0, 64))", "writes to the pointer from line"),
        ("held = {'x': [a_d]}; print(rt.cudaMemset(held['x'][0], 0, 4))", "to held['x'][0]"),
        ("bump[4, 256](old)", "bump is given old"),
        ("bump[4, 256](old[:64])", "bump is given old"),
        ("late = f32(a_d)[4:]; bump[4, 256](late)", "bump is given late"),
        ("double[1, 64](f32(p_d, 64), view(a_d, 64, np.float32))", "double is given a_d"),
        ("old[:8].copy_to_host()", "The copy reads from old"),
    ],
)
def test_a_stale_use_is_not_judged_by_the_new_allocations_size(run, use, says):
    [finding] = run(REUSED + f"    {use}\n    ok(rt.cudaFree(p_d))").findings
    assert finding.kind == "use-after-free"
    assert says in finding.what
    assert "has since gone to p_d" in finding.why


def test_a_queued_kernel_is_not_judged_by_an_allocation_made_before_it_runs(run):
    [finding] = run("""
        a_d = ok(rt.cudaMalloc(4000))
        old = f32(a_d)
        ok(rt.cudaFree(a_d))
        bump[4, 256](old)
        p_d = ok(rt.cudaMalloc(512))
        ok(rt.cudaFree(p_d))
    """).findings
    assert finding.what.startswith("bump is given old, but it was freed")


def test_a_stale_pointer_followed_on_the_host_keeps_its_own_name(run):
    [finding] = run(REUSED + "    ctypes.string_at(a_d, 4)").findings
    assert "reads a_d through" in finding.what


def test_a_stale_free_is_seen_late_in_a_loop(run):
    ran = run("""
        pointers = [ok(rt.cudaMalloc(512)) for _ in range(20)]
        ok(rt.cudaFree(pointers[-1]))
        kept = ok(rt.cudaMalloc(512))
        for pointer in pointers:
            ok(rt.cudaFree(pointer))
    """)
    assert ["frees kept instead" in finding.what for finding in ran.findings] == [True]


@pytest.mark.parametrize(
    "source",
    [
        """
        class Buffer:
            def __init__(self):
                self.pointer = ok(rt.cudaMalloc(4000))
            def renew(self):
                ok(rt.cudaFree(self.pointer))
                self.pointer = ok(rt.cudaMalloc(4000))
                ok(rt.cudaMemset(self.pointer, 0, 4000))
            @property
            def __cuda_array_interface__(self):
                return {"version": 3, "shape": (n,), "typestr": "<f4", "data": (self.pointer, 0)}
        buffer = Buffer()
        for _ in range(3):
            buffer.renew()
            bump[4, 256](buffer)
        ok(rt.cudaFree(buffer.pointer))
        """,
        """
        is_live = {}
        for _ in range(3):
            p = ok(rt.cudaMalloc(64))
            is_live[p] = True
            for key in [key for key in is_live if is_live[key]]:
                ok(rt.cudaFree(key))
                is_live[key] = False
        """,
        """
        def renewed(pointer):
            ok(rt.cudaFree(pointer))
            pointer = ok(rt.cudaMalloc(4000))
            ok(rt.cudaMemset(pointer, 0, 4000))
            return pointer
        p = ok(rt.cudaMalloc(4000))
        old = f32(p)
        bump[4, 256](view(q := renewed(p), old.size, np.float32))
        ok(rt.cudaMemset(q + (p - p), 0, 4))
        ok(rt.cudaFree(q))
        """,
        """
        for _ in range(3):
            x = cuda.to_device(a + _)
            address = x.__cuda_array_interface__["data"][0]
            bump[4, 256](f32(address))
            cuda.synchronize()
            del x
        """,
        """
        address = c.ctypes.data
        for _ in range(3):
            ok(rt.cudaHostRegister(address, 4000, 0))
            ok(rt.cudaHostUnregister(address))
        """,
    ],
    ids=["an owner that moves", "a dict's old key", "old names nearby", "Numba's", "registered"],
)
def test_a_right_program_that_reuses_addresses_is_left_alone(run, source):
    ran = run(source)
    assert (ran.error, ran.findings) == (None, [])
