"""Topologies, Gaussian mixtures, label n-grams, and the forward and Viterbi recursions."""
