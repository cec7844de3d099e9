"""Workarounds and spellings, in the same families as the ops, for what a mapping cannot say."""

from xpir.dialects.core.families import import_families

import_families(__name__)
