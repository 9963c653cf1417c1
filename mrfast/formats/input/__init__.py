"""Code shared by the input formats: codec selection, content detection and splitting."""
