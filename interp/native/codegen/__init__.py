"""From a loop nest to machine code in memory: the IR builder, LLVM, the linker and the cache."""
