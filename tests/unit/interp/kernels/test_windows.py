"""Every windowed kernel and its gradient against plain loops, on images as small as the window."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from support import run_op

import xpir
from xpir.dialects import pd_op

SEEDS = range(40)


@dataclass
class Geometry:
    image: tuple
    size: tuple
    strides: tuple
    dilations: tuple
    before: tuple
    after: tuple
    positions: tuple

    @staticmethod
    def draw(rng, rank, *, dilated=True, even=False, ceil_mode=False):
        """About every third axis has a window that overhangs the padded image."""
        axes = []
        while len(axes) < rank:
            size, stride = rng.integers(1, 5, 2).tolist()
            dilation = int(rng.integers(1, 3)) if dilated else 1
            before, after = rng.integers(0, min(size, 3), 2).tolist()
            after = before if even else after
            room = int(rng.integers(1 - stride, 5))
            image = room + (size - 1) * dilation + 1 - before - after
            count = int((room + (stride - 1) * ceil_mode) / stride) + 1
            if image > 0 and (count - 1) * stride - before < image:
                axes.append((image, size, stride, dilation, before, after, count))
        return Geometry(*zip(*axes, strict=True))

    @property
    def paddings(self):
        return tuple(itertools.chain(*zip(self.before, self.after, strict=True)))

    def reads(self):
        """Each position and tap that meet a pixel of the image, with that pixel."""
        for position, tap in itertools.product(np.ndindex(self.positions), np.ndindex(self.size)):
            pixel = np.multiply(position, self.strides) + np.multiply(tap, self.dilations)
            pixel -= self.before
            if ((pixel >= 0) & (pixel < self.image)).all():
                yield position, tap, tuple(pixel)


def numbers(rng, *shape):
    """Sums of products of these are exact in float32."""
    return (rng.integers(-8, 9, shape) / 8).astype(np.float32)


def laid_out(x, last):
    return np.moveaxis(x, 1, -1) if last else x


def data_format(rank, last):
    spatial = "DHW"[-rank:]
    return f"N{spatial}C" if last else f"NC{spatial}"


def naive_convolution(x, filter, g, groups, geometry):
    """The result, and given its gradient `g`, the gradients of `x` and `filter`."""
    out, x_grad, filter_grad = (np.zeros_like(array) for array in (g, x, filter))
    group_of = np.arange(len(filter)) // (len(filter) // groups)
    inputs = group_of[:, None] * filter.shape[1] + np.arange(filter.shape[1])
    for position, tap, pixel in geometry.reads():
        read, weights, share = x[..., *pixel][:, inputs], filter[..., *tap], g[..., *position, None]
        out[..., *position] += (read * weights).sum(-1)
        filter_grad[..., *tap] += (read * share).sum(0)
        np.add.at(x_grad[..., *pixel], (slice(None), inputs), share * weights)
    return out, x_grad, filter_grad


def draw_convolution(rng, rank):
    geometry, last = Geometry.draw(rng, rank), bool(rng.integers(2))
    groups, inputs, outputs = [(1, 3, 2), (2, 2, 3), (4, 1, 1), (3, 1, 1), (2, 1, 2)][
        rng.integers(5)
    ]
    x = numbers(rng, 2, groups * inputs, *geometry.image)
    filter = numbers(rng, groups * outputs, inputs, *geometry.size)
    g = numbers(rng, 2, len(filter), *geometry.positions)
    out, x_grad, filter_grad = naive_convolution(x, filter, g, groups, geometry)
    x, g, out, x_grad = (laid_out(array, last) for array in (x, g, out, x_grad))
    attributes = {
        "strides": geometry.strides,
        "paddings": geometry.paddings,
        "dilations": geometry.dilations,
        "groups": groups,
        "data_format": data_format(rank, last),
    }
    return geometry, attributes, (x, filter, g), (out, x_grad, filter_grad)


def assert_equal(got, want):
    for one, other in zip(got, want, strict=True):
        np.testing.assert_allclose(one, other, 1e-6, 1e-6, strict=True)


def compiled(name, x, *operands, **attributes):
    b = xpir.Builder()
    operands = [b.parameter("w", o) if isinstance(o, np.ndarray) else o for o in operands]
    b.output("y", b.op(name, b.input("x", x.shape), *operands, **attributes)[0])
    return xpir.Executor(b.program(), kernels="compiled").run({"x": x})


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(seed):
    rank = 2 if seed % 4 else 3
    _, attributes, (x, filter, g), want = draw_convolution(np.random.default_rng(seed), rank)
    forward = pd_op.Conv2dOp if rank == 2 else pd_op.Conv3dOp
    backward = pd_op.Conv2dGradOp if rank == 2 else pd_op.Conv3dGradOp
    assert_equal(run_op(forward, x, filter, **attributes), want[:1])
    assert_equal(run_op(backward, x, filter, g, **attributes), want[1:])
    if rank == 2 and seed < 16:
        assert_equal(compiled("conv2d", x, filter, **attributes), want[:1])


@pytest.mark.parametrize("seed", SEEDS)
def test_transposed_convolutions(seed):
    """Each is the gradient of a convolution, so its own gradient is that convolution."""
    rng, rank, fits = np.random.default_rng(seed), 2 if seed % 4 else 3, False
    while not fits:
        geometry, attributes, (g, filter, x), (x_grad, out, filter_grad) = draw_convolution(
            rng, rank
        )
        extents = (np.array(geometry.size) - 1) * geometry.dilations + 1
        fits = (np.add(geometry.image, geometry.before) + geometry.after >= extents).all()
    attributes["output_size"] = geometry.image
    forward = pd_op.Conv2dTransposeOp if rank == 2 else pd_op.Conv3dTransposeOp
    backward = pd_op.Conv2dTransposeGradOp if rank == 2 else pd_op.Conv3dTransposeGradOp
    assert_equal(run_op(forward, x, filter, **attributes), [out])
    assert_equal(run_op(backward, x, filter, g, **attributes), [x_grad, filter_grad])


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_unfold_and_fold(seed):
    geometry = Geometry.draw(rng := np.random.default_rng(seed), 2)
    x = numbers(rng, 2, 3, *geometry.image)
    g = numbers(rng, 2, 3, *geometry.size, *geometry.positions)
    columns, folded = np.zeros_like(g), np.zeros_like(x)
    for position, tap, pixel in geometry.reads():
        columns[..., *tap, *position] = x[..., *pixel]
        folded[..., *pixel] += g[..., *tap, *position]
    g, columns = (array.reshape(2, -1, math.prod(geometry.positions)) for array in (g, columns))
    attributes = {
        "kernel_sizes": geometry.size,
        "strides": geometry.strides,
        "paddings": geometry.before + geometry.after,
        "dilations": geometry.dilations,
    }
    assert_equal(run_op(pd_op.UnfoldOp, x, dynamic=seed % 2, **attributes), [columns])
    assert_equal(run_op(pd_op.UnfoldGradOp, x, g, **attributes), [folded])
    assert_equal(run_op(pd_op.FoldOp, g, output_sizes=geometry.image, **attributes), [folded])


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_a_deformable_convolution_without_offsets_is_a_plain_one(seed):
    geometry = Geometry.draw(rng := np.random.default_rng(seed), 2, even=True)
    x, filter = numbers(rng, 2, 4, *geometry.image), numbers(rng, 2, 2, *geometry.size)
    g = numbers(rng, 2, 2, *geometry.positions)
    offset = np.zeros((2, 2 * math.prod(geometry.size), *geometry.positions), np.float32)
    attributes = {"strides": geometry.strides, "dilations": geometry.dilations, "groups": 2}
    got = run_op(pd_op.DeformableConvOp, x, offset, filter, paddings=geometry.before, **attributes)
    assert_equal(got, naive_convolution(x, filter, g, 2, geometry)[:1])


def naive_pooling(x, g, geometry, pooling_type, exclusive):
    """The result, the gradient of `x`, and where each maximum first occurs."""
    out, x_grad, places = np.zeros_like(g), np.zeros_like(x), np.zeros(g.shape, np.int32)
    for position, reads in itertools.groupby(geometry.reads(), lambda read: read[0]):
        pixels = [pixel for _, _, pixel in reads]
        values = np.stack([x[..., *pixel] for pixel in pixels])
        starts = np.multiply(position, geometry.strides) - geometry.before
        ends = np.minimum(starts + geometry.size, np.add(geometry.image, geometry.before))
        for index, pixel in enumerate(pixels):
            if pooling_type == "max":
                weight = values.argmax(0) == index
                places[..., *position] += weight * np.ravel_multi_index(pixel, geometry.image)
            else:
                weight = 1 / (len(pixels) if exclusive else math.prod(ends - starts))
            out[..., *position] += weight * x[..., *pixel]
            x_grad[..., *pixel] += weight * g[..., *position]
    return out, x_grad, places


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed):
    rng, rank = np.random.default_rng(seed), 2 if seed % 4 else 3
    ceil_mode, exclusive, last, is_max = map(bool, rng.integers(2, size=4))
    geometry = Geometry.draw(rng, rank, dilated=False, even=is_max, ceil_mode=ceil_mode)
    x, g = numbers(rng, 2, 3, *geometry.image), numbers(rng, 2, 3, *geometry.positions)
    kind = {"pooling_type": "max" if is_max else "avg", "exclusive": exclusive}
    out, x_grad, places = naive_pooling(x, g, geometry, **kind)
    window = {"kernel_size": geometry.size, "strides": geometry.strides, "ceil_mode": ceil_mode}
    if is_max:
        indexed = pd_op.MaxPool2dWithIndexOp if rank == 2 else pd_op.MaxPool3dWithIndexOp
        assert_equal(run_op(indexed, x, paddings=geometry.before, **window), [out, places])

    x, g, out, x_grad = (laid_out(array, last) for array in (x, g, out, x_grad))
    window |= kind | {"paddings": geometry.paddings, "data_format": data_format(rank, last)}
    forward = pd_op.Pool2dOp if rank == 2 else pd_op.Pool3dOp
    backward = pd_op.Pool2dGradOp if rank == 2 else pd_op.Pool3dGradOp
    assert_equal(run_op(forward, x, **window), [out])
    assert_equal(run_op(backward, x, out, g, **window), [x_grad])
    if rank == 2 and seed < 16:
        assert_equal(compiled("pool2d", x, **window), [out])
