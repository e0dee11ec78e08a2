"""Shapes and strides of arrays whose bytes NumPy cannot reach."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]
Sizes = int | Sequence[int]
"""A shape or strides as a program may give them."""


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> int:
        """The bytes from the lowest element to the end of the highest."""
        if not self.size:
            return 0
        steps = ((n - 1) * abs(stride) for n, stride in self.axes)
        return sum(steps) + self.dtype.itemsize

    @property
    def axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    def is_packed(self, order: str) -> bool:
        packed = packed_strides(self.shape, self.dtype.itemsize, order)
        same = (n == 1 or mine == its for (n, mine), its in zip(self.axes, packed, strict=True))
        return not self.size or all(same)

    @property
    def is_contiguous(self) -> bool:
        """An axis that is only broadcast does not count."""
        core = self.keeping([stride != 0 for stride in self.strides])
        return core.is_packed("C") or core.is_packed("F")

    def keeping(self, kept: list[bool]) -> "Layout":
        axes = [axis for axis, keep in zip(self.axes, kept, strict=True) if keep]
        return Layout(tuple(n for n, _ in axes), tuple(stride for _, stride in axes), self.dtype)

    def squeezed(self) -> "Layout":
        return self.keeping([n != 1 for n in self.shape])

    def indexed(self, item: Any) -> tuple[int, "Layout"]:
        """The offset and layout of `array[item]`, for integers and slices."""
        items = list(item) if isinstance(item, tuple) else [item]
        if (extra := len(items) - len(self.shape)) > 0:
            raise IndexError(f"{extra} extra indices given")
        items += [slice(None)] * -extra
        offset, shape, strides = 0, [], []
        for (length, stride), one in zip(self.axes, items, strict=True):
            if isinstance(one, slice):
                chosen = range(length)[one]
                offset += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
            elif not hasattr(one, "__index__") or np.ndim(one):
                raise TypeError(f"A device array takes integers and slices as indices, not {one!r}")
            elif -length <= (position := operator.index(one)) < length:
                offset += position % length * stride
            else:
                raise IndexError(f"index {one} is out of bounds for an axis of size {length}")
        return offset, Layout(tuple(shape), tuple(strides), self.dtype)

    def reshaped(self, shape: Shape, order: str) -> "Layout":
        if order not in ("C", "F", "A"):
            raise ValueError("order not C|F|A")
        shape = tuple(operator.index(n) for n in shape)
        if shape == self.shape:
            return self
        if (unknown := sum(n < 0 for n in shape)) > 1:
            raise ValueError("can only specify one unknown dimension")
        known = math.prod(n for n in shape if n >= 0)
        if unknown and (not known or self.size % known):
            raise ValueError("cannot infer valid shape for unknown dimension")
        shape = tuple(n if n >= 0 else self.size // known for n in shape)
        if math.prod(shape) != self.size:
            raise ValueError("reshape changes the size of the array")
        if not (self.is_packed("C") or self.is_packed("F")):
            raise NotImplementedError("operation requires copying")
        if order == "A":
            order = "F" if self.is_packed("F") else "C"
        return Layout(shape, packed_strides(shape, self.dtype.itemsize, order), self.dtype)

    def viewed_as(self, dtype: np.dtype) -> "Layout":
        if dtype.itemsize == self.dtype.itemsize:
            return self._replace(dtype=dtype)
        if not self.is_packed("C"):
            raise ValueError(
                "To change to a dtype of a different size, the array must be C-contiguous"
            )
        length, rest = divmod(self.shape[-1] * self.dtype.itemsize, dtype.itemsize)
        if rest:
            raise ValueError("The new dtype's size must divide the bytes of the array's last axis.")
        return Layout((*self.shape[:-1], length), (*self.strides[:-1], dtype.itemsize), dtype)


def packed_strides(shape: Shape, itemsize: int, order: str) -> Shape:
    if order not in ("C", "F"):
        raise ValueError("must be either C/F order")
    inner = (shape[axis + 1 :] if order == "C" else shape[:axis] for axis in range(len(shape)))
    return tuple(itemsize * math.prod(lengths) for lengths in inner)


def requested(shape: Sizes, strides: Sizes | None, dtype: DTypeLike, order: str = "C") -> Layout:
    """The layout for the arguments of `device_array` and its kin."""
    dtype = np.dtype(dtype)
    if isinstance(shape, float | np.floating):
        raise TypeError("shape must be an integer or tuple of integers")
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    for length in shape:
        if not isinstance(length, int | np.integer):
            raise TypeError(f"shape elements must be integers, got {type(length).__name__}")
        if length < 0:
            raise OverflowError("can't convert negative value to size_t")
    if dtype.hasobject:
        raise TypeError("An array of Python objects cannot go to the GPU: give it a numeric dtype.")
    shape = tuple(map(int, shape))
    strides = (strides,) if isinstance(strides, int) else strides
    strides = tuple(map(int, strides or packed_strides(shape, dtype.itemsize, order)))
    if len(strides) != len(shape):
        raise ValueError("strides not match ndim")
    return Layout(shape, strides, dtype)


def of(array: Any) -> Layout:
    return Layout(tuple(array.shape), tuple(array.strides), array.dtype)


def like(array: Any) -> Layout:
    """Packed, with the axes in the order of `array`'s."""
    layout = of(array)
    if layout.is_packed("C") or layout.is_packed("F"):
        return requested(layout.shape, None, layout.dtype, "C" if layout.is_packed("C") else "F")
    strides, step = [0] * len(layout.shape), layout.dtype.itemsize
    for axis in np.argsort(layout.strides, kind="stable"):
        strides[axis], step = step, step * layout.shape[axis]
    return layout._replace(strides=tuple(strides))
