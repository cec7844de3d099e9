"""The gradient of a sliding maximum or sum, channels-last."""

from dataclasses import dataclass
from itertools import islice

from xpir.interp.native.codegen.builder import Function
from xpir.interp.native.codegen.registers import Variable
from xpir.interp.native.codegen.sizes import given


@dataclass(frozen=True)
class PoolGradient:
    """The arrays are the gradient of the image, the image, the pooled one, and its gradient.

    A task is an image, since windows may overlap. Of equal maxima, the first gets the gradient.
    """

    is_maximum: bool

    def emit(self, f: Function) -> None:
        sizes = list(map(f.index, islice(given(), 12)))
        images, height, width, channels, rows, columns = sizes[:6]
        tall, wide, down, across, above, before = sizes[6:]
        lanes, size = f.target.lanes, height * width * channels
        for image in f.tasks(images):
            result, x = f.array(0) + image * size, f.array(1) + image * size
            for start, count in f.spans(size, lanes):
                (result + start).store(f.full(count, 0), count)
            for row in f.range(0, rows):
                for column in f.range(0, columns):
                    top, left = row * down - above, column * across - before
                    pixel = ((image * rows + row) * columns + column) * channels
                    for start, count in f.spans(channels, lanes):
                        pooled, g = ((f.array(n) + pixel + start).load(count) for n in (2, 3))
                        sought = Variable(pooled)
                        for i in f.range(top.at_least(0), (top + tall).at_most(height)):
                            for j in f.range(left.at_least(0), (left + wide).at_most(width)):
                                place, share = (i * width + j) * channels + start, g
                                if self.is_maximum:
                                    value, wanted = (x + place).load(count), sought.get()
                                    hit = value.compare("oeq", wanted)
                                    sought.set(wanted.where(hit, float("nan")))
                                    share = g.like(0).where(hit, 1) * g
                                (result + place).store((result + place).load(count) + share, count)
