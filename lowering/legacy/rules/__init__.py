"""Translation rules, in the same families as the ops."""

from xpir.dialects.families import import_families

import_families(__name__)
