"""Bytes on disk: ProgramDesc, PIR JSON, MLIR text and weights."""
