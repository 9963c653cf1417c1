"""The intermediate representation: operands, opcodes, and the builder of a list of operations."""
