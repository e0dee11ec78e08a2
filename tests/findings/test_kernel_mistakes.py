"""bad-launch, out-of-bounds, race, barrier-divergence and host-pointer-in-kernel."""

import pytest

from gpumem.virtual.engine import workers


@pytest.mark.parametrize(
    ("configuration", "words"),
    [
        ("1, 2048", "2,048 threads in a block"),
        ("n // 1024, 1024", "0 blocks"),
        ("256, 4000", "swapped"),
        ("1, (64, 64)", "4,096 threads in a block"),
        ("(1, 70000), 32", "70,000 blocks along y"),
        ("4, 256, 0, 100_000", "100,000 bytes of shared memory"),
    ],
)
def test_a_launch_that_cannot_start_is_explained(mistake, configuration, words):
    source = f"""
        x = cuda.to_device(a)
        bump[{configuration}](x)  # <-
    """
    mistake("bad-launch", source, mend={configuration: "4, 256"}, says=["bump", words], card=True)


def test_the_unwritten_output_of_a_refused_launch_is_no_second_mistake(mistake):
    source = """
        x, y = cuda.to_device(a), cuda.device_array(n, np.float32)
        try:
            double[1, 2000](y, x)  # <-
        except Exception:
            pass
        y.copy_to_host()
    """
    mistake("bad-launch", source, mend={"1, 2000": "4, 256"}, says=["2,000"], card=True)


def test_a_missing_guard_is_named_once_for_all_arrays_and_launches(mistake):
    source = """
        @cuda.jit
        def scale(c, a):
            i = cuda.grid(1)
            if True:
                c[i] = a[i] * 2  # <-
        x, y = cuda.to_device(np.ones(10_000, np.float32)), cuda.device_array(10_000, np.float32)
        for _ in range(3):
            scale[40, 256](y, x)
        y.copy_to_host()
    """
    says = [
        "scale reads a[10000], but a holds 10,000 elements (block 39, thread 16; 240 threads do",
        "40 blocks × 256 threads make 10,240 threads",
        "`if i < a.size`",
    ]
    mistake("out-of-bounds", source, mend={"if True": "if i < c.size"}, says=says, card=False)


def test_a_neighbour_past_the_end_is_not_blamed_on_the_grid(mistake):
    source = """
        @cuda.jit
        def slope(c, a):
            i = cuda.grid(1)
            if i < a.size:
                c[i] = a[i + 1] - a[i]  # <-
        slope[4, 256](cuda.to_device(c), cuda.to_device(a))
    """
    mend = {"i < a.size": "i + 1 < a.size"}
    mistake("out-of-bounds", source, mend=mend, says=["a[1000]", "last thread"], card=False)


def test_an_overrun_in_two_dimensions_names_the_axis(mistake):
    source = """
        @cuda.jit
        def clear(m):
            row, col = cuda.grid(2)
            if row < m.shape[0]:
                m[row, col] = 0  # <-
        clear[(2, 2), (16, 16)](cuda.device_array((30, 20), np.float32))
    """
    mend = {"m.shape[0]:": "m.shape[0] and col < m.shape[1]:"}
    says = ["shape (30, 20)", "`if col < m.shape[1]`"]
    mistake("out-of-bounds", source, mend=mend, says=says, card=False)


def test_an_allocation_sized_in_elements_is_blamed_on_its_line(mistake):
    source = """
        c_d = ok(rt.cudaMalloc(c.size))
        double[4, 256](f32(c_d), cuda.to_device(a))
        ok(rt.cudaFree(c_d))
    """
    says = ["c_d has room for only 250 elements", "bytes, not elements"]
    mend = {"c.size": "c.nbytes"}
    mistake("out-of-bounds", source, mend=mend, at="c[i] = a[i] * 2", says=says, card=True)


def test_a_shorter_input_is_named(mistake):
    source = "double[4, 256](cuda.to_device(c), cuda.to_device(a[:900]))"
    says = ["a holds 900 elements", "c holds 1,000, so the arrays differ in length"]
    mistake("out-of-bounds", source, mend={"[:900]": ""}, at="a[i] * 2", says=says, card=False)


def test_dynamic_shared_memory_that_the_launch_does_not_provide(mistake):
    source = """
        @cuda.jit
        def stage(c):
            tile = cuda.shared.array(0, float32)
            tile[cuda.threadIdx.x] = c[0]  # <-
        stage[1, 32](cuda.to_device(c))
    """
    mend = {"1, 32": "1, 32, 0, 128"}
    mistake("out-of-bounds", source, mend=mend, says=["shared_bytes"], card=False)


def test_an_unatomic_sum_is_a_race(mistake):
    source = """
        @cuda.jit
        def add_up(out, x):
            i = cuda.grid(1)
            if i < x.size:
                out[0] += x[i]  # <-
        add_up[4, 256](cuda.to_device(c), cuda.to_device(a))
    """
    mend = {"out[0] += x[i]": "cuda.atomic.add(out, 0, x[i])"}
    mistake("race", source, mend=mend, says=["out[0]", "cuda.atomic.add(out"], card=False)


def test_a_stencil_in_place_is_a_race(mistake):
    source = """
        @cuda.jit
        def smooth(new, old):
            i = cuda.grid(1)
            if 0 < i < old.size - 1:
                old[i] = (old[i - 1] + old[i + 1]) / 2  # <-
        smooth[4, 256](cuda.to_device(c), cuda.to_device(a))
    """
    mistake("race", source, mend={"old[i] =": "new[i] ="}, says=["second array"], card=False)


def test_one_block_given_as_both_input_and_output_is_one_race(mistake):
    source = """
        @cuda.jit
        def step(new, old):
            i = cuda.grid(1)
            if 0 < i < old.size - 1:
                mean = (old[i - 1] + old[i + 1]) / 2
                new[i] = mean
        u, v = cuda.to_device(a), cuda.to_device(c)
        step[4, 256](u, u)
    """
    says = ["new and old are the same memory"]
    mistake("race", source, mend={"(u, u)": "(v, u)"}, at="mean", says=says, card=False)


def test_shared_memory_read_with_no_barrier_is_a_race_and_nothing_else(mistake):
    source = """
        @cuda.jit
        def reverse(c, a):
            tile = cuda.shared.array(64, float32)
            t = cuda.threadIdx.x
            tile[t] = a[t]
            pass
            c[t] = tile[63 - t]
        reverse[1, 64](cuda.to_device(c), cuda.to_device(a))
    """
    mend = {"pass": "cuda.syncthreads()"}
    mistake("race", source, mend=mend, at="tile[", says=["cuda.syncthreads()"], card=False)


def test_a_reduction_with_no_barrier_between_steps_is_not_told_to_use_atomics(mistake):
    source = """
        @cuda.jit
        def fold(c, a):
            part = cuda.shared.array(64, float32)
            t = cuda.threadIdx.x
            part[t] = a[t]
            cuda.syncthreads()
            for step in (32, 16, 8):
                if t < step:
                    part[t] += part[t + step]  # <-
                pass
            c[t] = part[t]
        fold[1, 64](cuda.to_device(c), cuda.to_device(a))
    """
    mend = {"pass": "cuda.syncthreads()"}
    mistake("race", source, mend=mend, says=["Put `cuda.syncthreads()`"], card=False)


def test_blocks_that_write_the_same_elements_race(mistake):
    source = """
        @cuda.jit
        def number(c):
            c[cuda.threadIdx.x] = cuda.grid(1)  # <-
        number[4, 250](cuda.to_device(c))
    """
    mend = {"c[cuda.threadIdx.x]": "c[cuda.grid(1)]"}
    mistake("race", source, mend=mend, says=["cuda.grid(1)"], card=False)


def test_a_barrier_in_each_branch_diverges(mistake):
    source = """
        @cuda.jit
        def halves(c):
            t = cuda.threadIdx.x
            if t < 16:
                cuda.syncthreads()
                c[t] = 1
            else:
                c[t] = 2
                cuda.syncthreads()
        halves[1, 32](cuda.to_device(c))
    """
    mend, says = {"t < 16": "cuda.blockIdx.x == 0"}, ["halves", "same `cuda.syncthreads()`"]
    mistake("barrier-divergence", source, mend=mend, at="syncthreads", says=says, card=False)


def test_a_barrier_in_a_loop_of_differing_length_diverges(mistake):
    source = """
        @cuda.jit
        def steps(c):
            t = cuda.threadIdx.x
            for _ in range(t):
                cuda.syncthreads()
            c[t] = 1
            cuda.syncthreads()
        steps[1, 8](cuda.to_device(c))
    """
    mend = {"range(t)": "range(3)"}
    mistake("barrier-divergence", source, mend=mend, at="syncthreads", says=["loop"], card=False)


def test_a_host_address_given_to_a_kernel_is_named_without_its_sticky_echoes(mistake):
    source = """
        c_d, a_d = ok(rt.cudaMalloc(4000)), cuda.to_device(a)
        double[4, 256](f32(c_d), f32(a.ctypes.data))
        errors = [rt.cudaDeviceSynchronize(), rt.cudaMemcpy(c, c_d, 4000, D2H), rt.cudaFree(c_d)]
    """
    mend, says = {"f32(a.ctypes.data)": "a_d"}, ["a host address as a", "cudaMalloc"]
    mistake("host-pointer-in-kernel", source, mend=mend, at="a[i] * 2", says=says, card=True)


def test_registering_a_host_array_makes_it_fit_for_a_kernel(mistake):
    source = """
        pass
        bump[4, 256](f32(a.ctypes.data))
        ok(rt.cudaDeviceSynchronize())
    """
    mend = {"pass": "ok(rt.cudaHostRegister(a.ctypes.data, a.nbytes, 0))"}
    mistake("host-pointer-in-kernel", source, mend=mend, at="x[i] += 1", says=["x[0]"], card=True)


def test_a_host_address_inside_a_tuple_is_named_by_its_field(mistake):
    source = """
        from collections import namedtuple
        Vector = namedtuple("Vector", "elements length")
        @cuda.jit
        def clear(v):
            if cuda.grid(1) < v.length:
                v.elements[cuda.grid(1)] = 0  # <-
        clear[4, 256](Vector(f32(a.ctypes.data), n))
        cuda.synchronize()
    """
    mend = {"f32(a.ctypes.data)": "cuda.to_device(a)"}
    mistake("host-pointer-in-kernel", source, mend=mend, says=["v.elements"], card=True)


@pytest.mark.parametrize(
    ("kind", "body", "argument"),
    [
        ("uninitialised-read", "x[i] = cuda.local.array(1, float32)[0]", "cuda.to_device(a)"),
        ("uninitialised-read", "x[i] += 1", "cuda.device_array_like(a)"),
        ("race", "x[0] += 1", "cuda.to_device(a)"),
        ("out-of-bounds", "x[i + 999] = 1", "cuda.to_device(a)"),
        ("out-of-bounds", "x[i] = 1", "f32(ok(rt.cudaMalloc(4)))"),
        ("type-mismatch", "x[i] += 1", "view(uploaded(), n, np.int32)"),
        ("use-after-free", "x[i] = 1", "f32(freed())"),
        ("hidden-copy", "x[i] = 1", "a"),
    ],
)
@pytest.mark.parametrize("second", ["other", "step"])
def test_two_kernels_launched_from_one_line_each_get_their_finding(
    run, kind, body, argument, second
):
    kernels = [f"@cuda.jit\ndef {{}}(x):\n    i = cuda.grid(1)\n    {body}\n"] * 2
    ran = run(
        "keeps_the_page_mapped = cuda.device_array(1)\n"
        "def uploaded():\n    p = ok(rt.cudaMalloc(4000))\n"
        "    ok(rt.cudaMemcpy(p, a.ctypes.data, 4000, H2D))\n    return p\n"
        "def freed():\n    p = ok(rt.cudaMalloc(4000))\n    rt.cudaFree(p)\n    return p\n"
        f"{kernels[0].format('step')}first = step\n{kernels[1].format(second)}"
        f"for kernel in (first, {second}) * 2:\n"
        f"    x = {argument}\n    kernel[1, 2](x)\n    cuda.synchronize()\n"
    )
    assert [f.kind for f in ran.findings if f.kind != "leak"] == [kind] * 2


@pytest.mark.parametrize(
    ("space", "access", "advice"),
    [
        ("local", "for k in range(9): s[k] = 0", "its loop or guard stops before `s.size`"),
        ("local", "s[cuda.threadIdx.x] = 0", "its loop or guard stops before `s.size`"),
        ("shared", "for k in range(9): s[k] = 0", "its loop or guard stops before `s.size`"),
        ("shared", "s[cuda.threadIdx.x] = 0", "Declare s large enough"),
        ("shared", "if cuda.threadIdx.x < 8: s[cuda.grid(1)] = 0", "position within the block"),
    ],
)
def test_the_advice_for_an_on_chip_array_fits_how_it_was_indexed(run, space, access, advice):
    source = (
        f"@cuda.jit\ndef k():\n    s = cuda.{space}.array(8, float32)\n    {access}\nk[2, 16]()"
    )
    [finding] = run(source).findings
    assert finding.kind == "out-of-bounds" and advice in finding.remedy


def test_the_notice_for_a_long_launch_has_its_errors_so_far(run, monkeypatch, capsys):
    def tell_and_stop(core):
        core.halt()
        return "wait is still running"

    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(workers, "_still_running", tell_and_stop)
    run("""
        @cuda.jit
        def wait(gate):
            while cuda.atomic.cas(gate, 0, 0, 1):
                pass
        wait[1, 1](cuda.device_array(1, np.int32))
    """)
    notice = capsys.readouterr().err
    assert "uninitialised-read at line" in notice and "wait reads gate[0]" in notice


def test_a_view_that_starts_inside_its_allocation_is_told_where_its_room_starts(mistake):
    mistake(
        "out-of-bounds",
        """
        p = ok(rt.cudaMalloc(4000))
        ok(rt.cudaMemset(p, 0, 4000))
        bump[4, 256](f32(p + 40, n))
        ok(rt.cudaFree(p))
        """,
        at="x[i] += 1",
        mend={"p + 40, n": "p + 40, n - 10"},
        says=["only 990 elements from byte 40 on"],
        card=True,
    )
