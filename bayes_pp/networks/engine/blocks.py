"""The inner loops of message passing. Item f meets a block at the offsets base + inner[f]."""

import numpy as np

from .compiling import jit

unsigned = np.uint64  # spares Numba's test for a negative index in the inner loops


@jit
def align(
    sizes: np.ndarray,
    axes: np.ndarray,
    scope: int,
    depth: int,
    outer: int,
    last: int,
    f: int,
    strides: np.ndarray,
    inner: np.ndarray,
) -> None:
    """For the item whose last axis is axes[last], find strides[f] along the message's axes and then its own
    first axis, and its offsets inner[f] over one block."""
    inner[f, 0] = 0
    filled = 1
    stride = 1
    for a in range(depth - 1, -1, -1):
        size = sizes[axes[scope + a]]
        move = 0
        if axes[last] == axes[scope + a]:
            move = stride
            stride *= size
            last -= 1
        strides[f, a] = move
        if a >= outer:
            for x in range(1, size):
                for i in range(filled):
                    inner[f, unsigned(x * filled + i)] = inner[f, unsigned(i)] + x * move
            filled *= size
    strides[f, depth] = stride


@jit
def multiply(
    block: np.ndarray, length: int, memory: np.ndarray, base: int, inner: np.ndarray, f: int, logs: bool
) -> None:
    """Multiply the block by item f."""
    if logs:
        for i in range(length):
            block[i] += memory[unsigned(base + inner[f, i])]
    elif inner[f, length - 1] == length - 1:
        for i in range(length):
            block[i] *= memory[unsigned(base + i)]
    else:
        for i in range(length):
            block[i] *= memory[unsigned(base + inner[f, i])]


@jit
def accumulate(memory: np.ndarray, start: int, block: np.ndarray, length: int, logs: bool) -> None:
    """Add the block to a message."""
    if logs:
        for i in range(length):
            memory[start + i] = np.logaddexp(memory[start + i], block[i])
    else:
        for i in range(length):
            memory[unsigned(start + i)] += block[i]


@jit
def divide(
    returned: np.ndarray, shift: int, memory: np.ndarray, begin: int, end: int, peak: float, logs: bool
) -> None:
    """Posterior over message: the bucket's product times this is the posterior of all its variables."""
    if logs:
        for i in range(begin, end):
            mass = returned[i - shift]
            returned[i - shift] = np.log(mass) - memory[i] if mass > 0 else -np.inf
    else:
        for i in range(begin, end):
            mass = returned[unsigned(i - shift)]
            returned[unsigned(i - shift)] = mass / (memory[unsigned(i)] * peak) if mass > 0 else 0.0


@jit
def weigh(block: np.ndarray, length: int, ratio: np.ndarray, start: int, shared: float, logs: bool) -> None:
    """Start a block as `shared` times the ratios that `divide` left."""
    for i in range(length):
        block[i] = ratio[unsigned(start + i)] + shared if logs else ratio[unsigned(start + i)] * shared


@jit
def total(block: np.ndarray, length: int, logs: bool) -> float:
    """The sum of the block, which is taken out of logs first."""
    if logs:
        for i in range(length):
            block[i] = np.exp(block[i])
    mass = 0.0
    for i in range(length):
        mass += block[i]
    return mass


@jit
def scatter(
    returned: np.ndarray, base: int, inner: np.ndarray, f: int, block: np.ndarray, length: int, mass: float
) -> None:
    """Sum the block, whose total is `mass`, onto the axes of item f."""
    if inner[f, length - 1] == 0:
        returned[base] += mass
    elif inner[f, length - 1] == length - 1:
        for i in range(length):
            returned[unsigned(base + i)] += block[i]
    else:
        for i in range(length):
            returned[unsigned(base + inner[f, i])] += block[i]


@jit
def extremes(values: np.ndarray, begin: int, end: int) -> tuple[float, float]:
    """The smallest positive entry (0 if there is none) and the largest."""
    # Non-negative floats sort as their bits do, and integers vectorise. Less 1, zero wraps to the top.
    smallest = unsigned(2**64 - 1)
    largest = unsigned(0)
    for i in range(unsigned(begin), unsigned(end)):
        bits = np.float64(abs(values[i])).view(np.uint64)
        smallest = min(smallest, bits - unsigned(1))
        largest = max(largest, bits)
    return unsigned(smallest + unsigned(1)).view(np.float64), unsigned(largest).view(np.float64)


@jit
def fill(values: np.ndarray, begin: int, end: int, value: float) -> None:
    for i in range(unsigned(begin), unsigned(end)):
        values[i] = value


@jit
def scale(values: np.ndarray, begin: int, end: int, factor: float) -> None:
    for i in range(unsigned(begin), unsigned(end)):
        values[i] *= factor
