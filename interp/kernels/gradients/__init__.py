"""The kernels of the gradient ops that have no decomposition, or that a training step waits on.

`g` is always the gradient of the forward op's result.
"""

from xpir.dialects.core.families import import_families

import_families(__name__)
