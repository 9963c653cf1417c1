"""The compression codecs, for inputs and outputs."""
