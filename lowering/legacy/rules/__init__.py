"""Translation rules, in the same families as the ops."""

from xpir.dialects.core.families import import_families

import_families(__name__)
