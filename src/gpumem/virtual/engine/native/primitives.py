"""What native code needs and Python cannot say."""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Any, TypeVar

from gpumem.virtual.engine.contract import THREAD
from gpumem.virtual.engine.native.structures import Worker

T = TypeVar("T")

LEAVE = "gpumem.leave"
LLVM_BODIES: dict[Any, tuple[str, ...]] = {}
OUT_OF_LINE: list[Any] = []


def out_of_line(function: T) -> T:
    """Compile it once, into the library that all kernels share. Other functions are inlined."""
    OUT_OF_LINE.append(function)
    return function


def _llvm(*lines: str) -> Callable[[T], T]:
    def register(function: T) -> T:
        LLVM_BODIES[function] = lines
        return function

    return register


def private_copy(structure: T) -> T:
    """A copy on the stack. No store can alias it, so its fields can stay in registers."""


@_llvm("%at = inttoptr i64 %address to ptr", "%word = load i64, ptr %at, align 1", "ret i64 %word")
def load_word(address: int) -> int: ...


@_llvm("%at = inttoptr i64 %address to ptr", "store i64 %word, ptr %at, align 1")
def store_word(address: int, word: int) -> None: ...


@_llvm(
    "%at = getelementptr i64, ptr %words, i64 %index",
    "%word = load i64, ptr %at, !invariant.load !{}",
    "ret i64 %word",
)
def load_constant(words: list[int], index: int) -> int:
    """Load a word that does not change during a launch."""


@_llvm("%word = sdiv exact i64 %multiple, %divisor", "ret i64 %word")
def divide_exactly(multiple: int, divisor: int) -> int:
    """Signed, unlike `//`."""


@_llvm(
    "%at = inttoptr i64 %address to ptr",
    "call void @llvm.prefetch.p0(ptr %at, i32 0, i32 3, i32 1)",
)
def prefetch(address: int) -> None:
    """Start bringing an address into the cache. Any address is safe."""


@_llvm("%word = load volatile i64, ptr %flag", "ret i64 %word")
def is_set(flag: list[int]) -> bool:
    """Read a flag that another core may set."""


@_llvm("call void @llvm.memset.p0.i64(ptr %start, i8 0, i64 %size, i1 false)")
def clear(start: object, size: int) -> None: ...


@_llvm("call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %source, i64 %size, i1 false)")
def copy(to: object, source: object, size: int) -> None: ...


@_llvm("%less = icmp ult i64 %offset, %size", "%word = zext i1 %less to i64", "ret i64 %word")
def within(offset: int, size: int) -> bool:
    """`0 <= offset < size`, in one comparison."""


@_llvm("%word = call i64 @llvm.expect.i64(i64 %condition, i64 0)", "ret i64 %word")
def seldom(condition: bool) -> bool:
    """The condition, with a hint that it is false."""


@_llvm(
    "%code = inttoptr i64 %address to ptr",
    "%word = call i64 %code(ptr %first, ptr %second)",
    "ret i64 %word",
)
def call(address: int, first: object, second: object) -> Any:
    """Call the C function at an address."""


@_llvm(f"call void @{THREAD}(ptr %worker)")
def run_kernel(worker: Worker) -> None: ...


@_llvm(f"call void @{LEAVE}()", "unreachable")
def leave() -> None:
    """Return from the build's entry, however deep in the kernel. `linking` puts in the `ret`."""


@_llvm("call ptr (...) @llvm.coro.suspend.retcon.p0()")
def suspend() -> None:
    """Go back to the scheduler, which will carry the thread on from here."""
