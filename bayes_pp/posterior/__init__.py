"""Posteriors without sampling: `exact`, the search for modes, and the tests of propriety.

A `Plan` collapses what is conjugate. The variables that it leaves are the *remainder*, whose discrete states
are *listed* one by one and whose continuous coordinates span a `Surface`. A `Rule` is a set of weighted nodes
that integrates over the remainder, and a `Solution` is a plan with its rule. `Given` holds the laws of some
elements given the remainder; their `Average` over the rule is a `Marginal`.
"""
