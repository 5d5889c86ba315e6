"""The inputs and plumbing of `stream-sba demo`."""
