"""The export rules, a file for each family of ops."""

from xpir.dialects.core.families import import_families

import_families(__name__)
