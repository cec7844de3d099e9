"""Between levels: legacy programs to `pd_op`, and `pd_op` to `pd_kernel`."""
