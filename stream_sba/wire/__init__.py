"""The ZeroMQ protocol, its server and its clients."""
