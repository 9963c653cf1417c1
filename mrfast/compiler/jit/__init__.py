"""Compiles VM programs to machine code with LLVM; docs/architecture.md describes the stages."""
