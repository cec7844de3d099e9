"""The kernels of gradient ops. `g` is always the gradient of the forward op's result."""

from xpir.dialects.core.families import import_families

import_families(__name__)
