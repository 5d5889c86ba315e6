"""Recordings, annotations, manifests and model files."""
