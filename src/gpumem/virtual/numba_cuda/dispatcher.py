"""A kernel, its launch configuration, and the launch."""

import copy
import functools
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NoReturn

from gpumem.host import site
from gpumem.trace.events import Launch
from gpumem.trace.kernel import Dim3
from gpumem.virtual.device import current
from gpumem.virtual.engine.contract import Binding, Geometry
from gpumem.virtual.frontends.numba.binding import bind
from gpumem.virtual.frontends.numba.compiler import Kernel, compile_declared, compile_kernel
from gpumem.virtual.frontends.numba.values import Jitted
from gpumem.virtual.left_out import other_attribute, other_members
from gpumem.virtual.numba_cuda.args import Passing, outline
from gpumem.virtual.numba_cuda.cudadrv import driver
from gpumem.virtual.numba_cuda.cudadrv.driver import StreamLike
from gpumem.virtual.numba_cuda.cudadrv.error import launch_error
from gpumem.virtual.runtime.calls import signed, unsigned
from gpumem.virtual.status import Failure

NO_CONFIGURATION = (
    "Kernel launch configuration was not specified. Use the syntax:\n\n"
    "kernel_function[blockspergrid, threadsperblock](arg0, arg1, ..., argn)"
)


class CUDADispatcher(Jitted):
    __name__: str

    def __init__(
        self, py_func: Callable[..., Any], signatures: Sequence[object], options: dict[str, Any]
    ) -> None:
        super().__init__(py_func, signatures, bool(options.get("debug")))
        functools.update_wrapper(self, py_func, updated=())
        self.targetoptions = options
        self.defined = site.start_of(py_func.__code__)
        bounds = options.get("launch_bounds")
        self.most_threads = bounds[0] if isinstance(bounds, tuple) else bounds
        # Numba's cache too: once [4, 256] has been used, the equal [4.0, 256] passes.
        self.configure = functools.lru_cache(maxsize=128)(self._configure)
        if signatures and not options["device"]:
            compile_declared(self)

    def __getitem__(self, configuration: tuple[object, ...]) -> "Configuration":
        if len(configuration) not in (2, 3, 4):
            raise ValueError("must specify at least the griddim and blockdim")
        return self.configure(*configuration)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ValueError(NO_CONFIGURATION)

    __getattr__ = other_attribute

    def __repr__(self) -> str:
        return f"CUDADispatcher({self.py_func!r})"

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        """The argument types for which it has been compiled."""
        from gpumem.virtual.frontends.numba.translation.signatures import type_of

        forms = dict.fromkeys(kernel.forms for kernel in self.compiled.values())
        return [tuple(map(type_of, each)) for each in forms]

    def forall(
        self, ntasks: int, tpb: int = 0, stream: StreamLike = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """A launch with at least `ntasks` threads."""
        if ntasks < 0:
            raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
        most = current().card.properties["maxThreadsPerBlock"]
        threads = tpb or min(most, self.most_threads or most)

        def launch(*args: object) -> None:
            if ntasks:
                self[(ntasks + threads - 1) // threads, threads, stream, sharedmem](*args)

        return launch

    def specialize(self, *args: object) -> "CUDADispatcher":
        """Compile for these arguments now."""
        self.compile_for(args)
        return self

    def compile_for(self, args: tuple[object, ...]) -> Kernel:
        if self.targetoptions["device"]:
            raise RuntimeError("Cannot compile a device function as a kernel")
        return compile_kernel(self, tuple(map(outline, args)))

    def _configure(
        self, griddim: object, blockdim: object, stream: StreamLike = 0, sharedmem: int = 0
    ) -> "Configuration":
        if griddim is None or blockdim is None:
            raise ValueError(NO_CONFIGURATION)
        try:
            grid, block = _dim3(griddim, "griddim"), _dim3(blockdim, "blockdim")
        except (TypeError, ValueError) as error:
            _record_refusal(self, griddim, blockdim, error)
            raise
        driver.handle_of(stream)
        return Configuration(self, grid, block, stream, sharedmem)


class Configuration:
    def __init__(
        self,
        dispatcher: CUDADispatcher,
        grid: Dim3,
        block: Dim3,
        stream: StreamLike,
        sharedmem: int,
    ) -> None:
        self.dispatcher = dispatcher
        self.griddim, self.blockdim = grid, block
        self.stream, self.sharedmem = stream, sharedmem

    def __call__(self, *args: object) -> None:
        kernel, device = self.dispatcher.compile_for(args), current()
        try:
            self._check_numbers()
        except (ValueError, OverflowError) as error:
            _record_refusal(self.dispatcher, self.griddim, self.blockdim, error)
            raise
        geometry = Geometry(self.griddim, self.blockdim, signed(self.sharedmem))
        passing = Passing(self.stream)

        def bind_on_device() -> Binding:
            return bind(kernel, tuple(map(passing.to_device, kernel.parameters, args)))

        with device.lock:
            device.collect()
            try:
                handle = driver.handle_of(self.stream)
                event = device.launch(kernel.program, geometry, handle, bind_on_device)
                if self.dispatcher.debug:
                    _raise_from_kernel(handle, event)
                passing.copy_back()
            except Failure as failure:
                raise launch_error(failure.error, failure.cause) from None
            finally:
                passing.release()
                device.collect()

    def _check_numbers(self) -> None:
        for name, sizes in (("grid", self.griddim), ("block", self.blockdim)):
            if not all(isinstance(size, int) for size in sizes):
                raise ValueError(
                    f"LaunchConfig.{name} must be an int, or a tuple with up to 3 ints "
                    f"(got {sizes}). int() turns a NumPy integer into one."
                )
            if min(sizes) < 1:
                raise ValueError(f"LaunchConfig.{name} values must be >= 1 (got {sizes})")
            unsigned(max(sizes))


def _raise_from_kernel(handle: int, launch: Launch) -> None:
    """With debug=True, Numba waits for the kernel in order to read its error code."""
    driver.Stream(handle).synchronize()
    report = launch.report
    if report and report.raised:
        # A copy, so that the trace does not keep the traceback's frames and their arrays.
        raise copy.copy(report.raised)


def _dim3(dim: object, name: str) -> Any:
    sizes = list(dim) if isinstance(dim, tuple | list) else [dim]
    if len(sizes) > 3:
        raise ValueError(f"{name} must be a sequence of 1, 2 or 3 integers, got {sizes!r}")
    if not all(isinstance(size, Integral) for size in sizes):
        raise TypeError(f"{name} must be a sequence of integers, got {sizes!r}")
    return (*sizes, 1, 1, 1)[:3]


def _record_refusal(dispatcher: CUDADispatcher, grid: Any, block: Any, error: Exception) -> None:
    try:
        grid, block = (
            _dim3([int(size) for size in (dim if isinstance(dim, tuple) else [dim])][:3], "")
            for dim in (grid, block)
        )
    except (TypeError, ValueError, OverflowError):
        return
    name, cause = dispatcher.__name__, type(error).__name__
    current().recorder.add(Launch(call="launch", kernel=name, grid=grid, block=block, error=cause))


__getattr__ = other_members(__name__)
