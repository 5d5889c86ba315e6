"""Rows in, features out: causal, stateful, and the same in training and live."""
