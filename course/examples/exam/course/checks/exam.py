# Students get a rewritten copy of this file, without comments, `hidden=` cases, explanations,
# predictions or orderings. The rest of each function is in it, so keep solutions out of them.
from gpumem.checks import exercise, ordering, prediction

RIGHT = "The kernel computes the right values"
MANUAL = "You move the data yourself"
FREED = "Nothing is left allocated"


@exercise(
    points=4,
    form="write",
    parts={RIGHT: 2, MANUAL: 1, FREED: 1},
    visible=[1000],
    hidden=[1, 70_001],
)
def negated(case, negated):
    a = case.random(case.given, "float32")
    expected = -a
    run = case.run(negated, a)
    with case.part(RIGHT):
        result = run.value
        run.expect_no_error()
        case.expect_equal(result, expected, "negated(a)")
        run.expect_computed_by_kernel(result)
    with case.part(MANUAL, needs=RIGHT):
        run.expect_manual_memory()
    with case.part(FREED, needs=RIGHT):
        run.expect_no_leak()


prediction(
    "traffic",
    points=2,
    expected={"up": 24000, "down": 12000},
    wrong={"up": "Two arrays go up, at 8 bytes an element.", "down": "One array comes down."},
)

ordering(
    "order",
    points=2,
    steps="ABCDE",
    rules=[
        ("C", "E", "A copy needs somewhere to go."),
        ("E", "B", "The kernel would read memory that holds no data yet."),
        ("B", "D", "There is no result to fetch yet."),
        ("D", "A", "The result would be gone before it was fetched."),
    ],
)
