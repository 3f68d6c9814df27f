"""Tiny fixed computations that show what the machine does, whatever its settings say.

Inputs are built from integers, so they are the same bits everywhere. No probe draws from a
global generator. Raise a probe's version whenever its inputs or operators change.
"""
