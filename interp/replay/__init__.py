"""Runs steps again without the interpreter, when their operands have the shapes that they had.

`segments.py` decides when. `recorder.py` follows one run and notes what depends on the operands'
elements, and `tape.py` turns those notes into a flat list of calls on arrays that stay in place.
"""
