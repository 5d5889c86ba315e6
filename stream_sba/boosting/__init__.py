"""Binning, trees, the joint booster and the scoring kernel."""
