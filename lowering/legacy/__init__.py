"""Translation between legacy programs and `pd_op`."""
