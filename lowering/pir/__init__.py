"""Translation between PIR JSON and `pd_op`."""
