"""The web page, and the gateway that makes it a client of the wire protocol."""
