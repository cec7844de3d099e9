"""The numpy kernels, in the same families as the ops. `registry` says how to write one."""

from xpir.dialects.core.families import import_families

import_families(__name__)
