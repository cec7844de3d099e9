"""Decompositions of the gradient ops: each derivative, written once for every order and target.

`g` is the gradient that a first-order op is given, and `gg` the gradient of what it returns.
Higher orders differentiate these functions, so a branch that `where` drops must stay finite, and a
by-product of the forward op that has no gradient, such as a norm's mean, is computed again.
"""
