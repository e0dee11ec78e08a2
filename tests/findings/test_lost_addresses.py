"""An allocation whose address an ordinary cell loses for good."""

import pytest

from gpumem.host import reach

NEW = "ok(rt.cudaMalloc(4000))"


def test_a_variable_that_is_allocated_twice_leaks_once_at_the_first_line(run_cell):
    [finding] = run_cell(f"p = {NEW}\np = ok(rt.cudaMalloc(8))").findings
    assert (finding.kind, finding.severity, finding.line) == ("leak", "advice", 1)
    assert "4,000 bytes" in finding.what
    assert "`cudaFree(p)` before p is assigned again" in finding.remedy
    after = run_cell("ok(rt.cudaFree(p))")
    assert (after.findings, after.notes) == ([], [])


def test_a_function_that_never_frees_is_named_with_the_count_and_the_bytes(run_cell):
    defined = run_cell(f"""def step():
        p = {NEW}
        ok(rt.cudaMemcpy(p, a, 4000, H2D))
        bump[4, 256](f32(p))
        ok(rt.cudaMemcpy(c, p, 4000, D2H))""")
    [finding] = run_cell("for _ in range(50): step()").findings
    assert (finding.kind, finding.site) == ("leak", (defined.file, 2))
    assert "50 allocations made here (200,000 bytes of device memory)" in finding.what


def test_an_address_can_be_lost_in_a_cell_with_no_call(run_cell):
    run_cell("table = np.array([ok(rt.cudaMallocHost(64))], np.uint64)")
    [finding] = run_cell("del table").findings
    assert "64 bytes of pinned host memory" in finding.what


def test_a_stale_pointer_does_not_hold_the_allocation_at_its_address(run_cell):
    run_cell(f"old = {NEW}; ok(rt.cudaFree(old))")
    assert [finding.kind for finding in run_cell(NEW).findings] == ["leak"]


def test_a_cell_that_is_run_again_gets_only_a_note(run_cell):
    source = f"rows = [{NEW} for _ in range(20)]"
    run_cell(source)
    again = run_cell(source)
    [note] = again.notes
    assert again.findings == []
    assert note.message.startswith("20 earlier allocations (80,000 bytes)")
    assert "run again" in note.message


def test_a_run_again_that_shows_only_later_is_still_a_note(run_cell):
    source = f"table_d = {NEW}\nok(rt.cudaMemcpy(table_d, np.ones(4, np.uint64), 32, H2D))"
    run_cell(source)
    assert run_cell(source).notes == []  # the new table might hold the old address
    freed = run_cell("ok(rt.cudaFree(table_d))")
    assert (freed.findings, [note.topic for note in freed.notes]) == ([], ["dropped"])


def test_an_object_that_cannot_be_looked_at_stops_the_search(run_cell):
    source = f"import weakref\ngone = [[weakref.proxy(np.ones(1))]]\n{NEW}"
    assert run_cell(source).findings == []


KEPT = {
    "a long list": "kept = [0] * 100 + [NEW]",
    "a dict's key": "kept = {NEW: 1}",
    "an underscore": "_ = NEW",
    "the output history": "Out = {3: rt.cudaMalloc(8)}",
    "an object": "class Box: __slots__ = ('p',)\nkept = Box(); kept.p = NEW + 8",
    "a class": "class Box: p = NEW + 8",
    "a closure": "def make():\n    p = NEW + 8\n    return lambda: p\nkept = make()",
    "a default": "def f(p=NEW + 8): pass",
    "a generator": "def each():\n    p = NEW + 8\n    yield p\nkept = each(); next(kept)",
    "a library": "import weakref\nweakref.finalize(a, print, NEW).atexit = False",
    "an offset": "kept = NEW + 256",
    "the end": "kept = NEW + 4000",
    "a range": "kept = (lambda p: range(p + 4, p + 64, 4))(NEW)",
    "text": "kept = hex(NEW)",
    "a NumPy number": "kept = np.uint64(NEW)",
    "an array": "kept = np.zeros((3, 3), np.int64); kept[1, 2] = NEW",
    "an array of floats": "kept = np.zeros(3); kept[1] = NEW",
    "an array of objects": "kept = np.array([None, NEW + 8])",
    "a slice's base": "kept = np.array([NEW, 0], np.uint64)[1:]",
    "a packed record": "kept = np.array([(1, NEW)], [('n', 'i4'), ('p', 'u8')])[0]",
    "bytes": "import struct\nkept = struct.pack('<iQ', 1, NEW)",
    "a c_void_p": "kept = ctypes.c_void_p(NEW)",
    "a ctypes pointer": "kept = ctypes.cast(NEW, ctypes.POINTER(ctypes.c_float))",
    "a ctypes struct": "class S(ctypes.Structure): _fields_ = [('p', ctypes.c_void_p)]\ns = S(NEW)",
    "a view": "kept = [f32(NEW)[10:]]",
    "a view of an offset": "kept = [[f32(NEW + 8, 4)]]",
    "a host view": "kept = [[as_array(ok(rt.cudaMallocHost(4000)))[1:]]]",
    "Numba's memory": "kept = cuda.to_device(np.array([NEW for _ in range(99)], np.uint64))",
    "managed memory": "kept = cuda.managed_array(1, np.uint64); kept[0] = NEW",
    "pinned memory": "h = ok(rt.cudaMallocHost(8)); ctypes.c_uint64.from_address(h).value = NEW",
    "a chain in device memory": """
head = 0
for _ in range(40):
    link = np.array([head], np.uint64)
    head = NEW
    ok(rt.cudaMemcpy(head, link, 8, H2D))
del link""",
    "a kernel's store": """
@cuda.jit
def store(table, address):
    table[0] = address
table_d = NEW
store[1, 1](view(table_d, 1, np.uint64), NEW)""",
}


@pytest.mark.parametrize("source", KEPT.values(), ids=KEPT)
def test_an_address_that_is_kept_is_not_lost(run_cell, source):
    for cell in (source.replace("NEW", NEW), "pass"):
        ran = run_cell(cell)
        assert (ran.findings, ran.notes) == ([], [])


def test_a_search_that_would_be_long_stops_and_says_nothing(run_cell):
    assert run_cell(f"many = [[k] for k in range({reach.OBJECTS_SEARCHED})]\n{NEW}").findings == []
    assert [finding.kind for finding in run_cell("del many").findings] == ["leak"]


def test_nothing_is_searched_while_every_pointer_is_held(run_cell, monkeypatch):
    monkeypatch.setattr(reach, "objects", lambda roots: pytest.fail("searched"))
    assert run_cell(f"kept = [{NEW} for _ in range(50)]").findings == []


def test_an_array_over_freed_memory_is_not_read(run_cell, monkeypatch):
    monkeypatch.setattr(reach.Search, "_numbers", lambda *_: pytest.fail("read"))
    run_cell("""
        h = ok(rt.cudaMallocHost(64))
        words = np.ctypeslib.as_array((ctypes.c_uint64 * 8).from_address(h))
        ok(rt.cudaFreeHost(h))
    """)
    assert run_cell(NEW).findings == []
