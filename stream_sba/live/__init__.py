"""Live sources and destinations, recording and replay."""
