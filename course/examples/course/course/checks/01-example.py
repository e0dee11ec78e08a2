from gpumem.checks import exercise, prediction


@exercise(
    points=4,
    form="write",
    parts={"Every element arrives": 3, "You made the copy yourself": 1},
    visible=[1000],
    hidden=[1, 100_003],
    picture="memory_map",
    explanation="The host waited for this copy, so `a` is now safe to change.",
)
def upload(case, upload):
    a = case.random(case.given, "float32")
    run = case.run(upload, a)
    with case.part("Every element arrives"):
        run.expect_no_error()
        run.expect_no_finding("partial-copy")
        case.expect_equal(case.download(run.value, a.shape, a.dtype), a, "a_d")
    with case.part("You made the copy yourself"):
        run.expect_manual_memory()


prediction(
    "copy_size",
    points=1,
    expected=2400,
    wrong={300: "That counts elements.", 1200: "`np.zeros` does not make float32."},
    explanation="300 float64 of 8 bytes each.",
)
