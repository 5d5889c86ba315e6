"""CURVE keys. A server's folder has its own secret key and the public keys of the clients that it allows.

A client's key file has its secret key and the server's public key. All are JSON, with keys in Z85 text.
"""

import json
import logging
import os
import re
from pathlib import Path
from typing import Self

import zmq

from stream_sba.errors import naming, reading, require
from stream_sba.formats.atomic import write_atomically

_SERVER, _ALLOWED = "server.key", "allowed"

log = logging.getLogger(__name__)


class Secured(str):
    """An endpoint, with the key file that a client reaches it by."""

    secret: bytes
    server: bytes

    def __new__(cls, endpoint: str, key: str | os.PathLike[str]) -> Self:
        secured = super().__new__(cls, endpoint)
        secured.secret, secured.server = _read(Path(key), "a client's key file", "secret", "server")
        return secured


class Keys:
    """A server's folder. Its list of clients is read for each connection, so a change needs no restart."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).absolute()
        (self.secret,) = _read(self._folder / _SERVER, "a server's key file", "secret")

    def callback(self, _: str, public: bytes) -> bool:
        """Whether a client is allowed, under the name that pyzmq's authenticator calls."""
        files = (self._folder / _ALLOWED).glob("*.pub")
        if not (allowed := any(public == file.read_bytes().strip() for file in files)):
            log.warning("refused a client whose key is not in %s", self._folder / _ALLOWED)
        return allowed


def make_keys(folder: Path, clients: tuple[str, ...]) -> list[Path]:
    """Make what is missing of a server's folder, and a key for each new client. Returns the clients' key files."""
    files = [folder / f"{name}.key" for name in clients]
    for name, file in zip(clients, files, strict=True):
        require(re.fullmatch(r"\w[\w.-]*", name) and name.lower() != "server", f"{name!r} cannot be a client's name")
        taken = file.exists() or (folder / _ALLOWED / f"{name}.pub").exists() or clients.count(name) > 1
        require(not taken, f"{folder} has a client {name!r} already")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / _ALLOWED).mkdir(exist_ok=True)
    if not (folder / _SERVER).exists():
        _write(folder / _SERVER, secret=zmq.curve_keypair()[1])
    server = zmq.curve_public(Keys(folder).secret)
    for name, file in zip(clients, files, strict=True):
        public, secret = zmq.curve_keypair()
        _write(file, secret=secret, server=server)
        (folder / _ALLOWED / f"{name}.pub").write_bytes(public + b"\n")
    return files


def _write(path: Path, **keys: bytes) -> None:
    write_atomically(path, json.dumps({name: key.decode() for name, key in keys.items()}).encode(), mode=0o600)


def _read(path: Path, what: str, *names: str) -> list[bytes]:
    with naming(path), reading(what):
        found = json.loads(path.read_bytes())
        keys = [found[name].encode() for name in names]
        for key in keys:
            zmq.curve_public(key)  # refuses what is no key
        return keys
