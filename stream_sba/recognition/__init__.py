"""The recognizer and its two decoders."""
