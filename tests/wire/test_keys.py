import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, finals, json_lines, line_with, run, running

import stream_sba as sba
from stream_sba.wire.keys import make_keys


def test_keys_are_private_and_never_replaced(tmp_path):
    run("keys", tmp_path / "keys", "alice")
    server = (tmp_path / "keys" / "server.key").read_bytes()
    run("keys", tmp_path / "keys", "bob")
    assert (tmp_path / "keys" / "server.key").read_bytes() == server
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "keys").glob("*.key")} == {0o600}
    for name, cause in ("alice", "already"), ("../eve", "cannot be"), ("Server", "cannot be"):
        assert cause in run("keys", tmp_path / "keys", name, status=1).stderr
    assert "server.key: " in run("status", "--key", tmp_path / "keys" / "server.key", status=1).stderr


def test_only_allowed_clients_reach_either_socket(serve, tmp_path, gait, walk):
    alice, bob = make_keys(tmp_path / "keys", ("alice", "bob"))
    (stranger,) = make_keys(tmp_path / "other", ("alice",))
    server = serve("--keys", tmp_path / "keys")
    (tmp_path / "keys" / "allowed" / "bob.pub").unlink()
    for key in None, bob, stranger:
        frames, labels = (sba.Secured(end, key) if key else end for end in (server.frames, server.labels))
        with pytest.raises(sba.SbaError, match="key"):
            sba.Sender("a", 120, 36, model="gait", frames=frames)
        with pytest.raises(sba.SbaError, match="key"):
            sba.Subscriber(labels)
    with sba.Sender("a", 120, 36, model="gait", frames=sba.Secured(server.frames, alice)) as sender:
        assert sender.push(walk.rows) + sender.finish() == finals(sba.Recognizer(gait), [walk.rows])


@pytest.fixture
def machines():
    """The commands that run a program in either of two new network namespaces, which only a cable joins."""
    if (
        not all(map(shutil.which, ("unshare", "nsenter", "ip")))
        or subprocess.run(["unshare", "-rn", "true"]).returncode
    ):
        pytest.skip("needs network namespaces")
    hold, pipes = ["sh", "-c", "echo; read _"], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def inside(process):
        process.stdout.readline()
        return ["nsenter", "-t", str(process.pid), "-U", "-n", "--preserve-credentials"]

    with subprocess.Popen(["unshare", "-rn", *hold], **pipes) as first:
        here = inside(first)
        with subprocess.Popen([*here, "unshare", "-n", *hold], **pipes) as second:
            there = inside(second)
            if subprocess.run(
                [*here, *f"ip link add name near type veth peer name far netns {second.pid}".split()]
            ).returncode:
                pytest.skip("needs virtual Ethernet")
            for machine, end, host in (here, "near", 1), (there, "far", 2):
                script = f"ip address add 192.0.2.{host}/24 dev {end} && ip link set {end} up"
                subprocess.run([*machine, "sh", "-c", script], check=True)
            yield here, there


LIVE = """
import sys, stream_sba as sba
sender = sba.Sender("cut", 120, 36, frames=sba.Secured(*sys.argv[1:]))
print("open", file=sys.stderr, flush=True)
input()
"""


def test_between_two_machines(machines, tmp_path, gait, walk):
    (here, there), (key,) = machines, make_keys(tmp_path / "keys", ("alice",))
    gait.save(tmp_path / "gait.sba")
    np.save(tmp_path / "walk.npy", walk.rows)
    frames, labels = ["--frames", "tcp://192.0.2.1:5870"], ["--labels", "tcp://192.0.2.1:5871"]

    def remote(*arguments):
        return subprocess.run([*there, *COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60)

    serving = "serve", tmp_path / "gait.sba", *frames, *labels, "--keys", tmp_path / "keys"
    with (
        running(*serving, until="Ready", command=here + COMMAND) as (server, _),
        running("subscribe", *labels, "--key", key, until="Subscribed", command=there + COMMAND) as (listener, _),
    ):
        assert "--key" in remote("status", *frames).stderr
        sent = remote("send", tmp_path / "walk.npy", "--rate", 120, "--speed", 0, *frames, "--key", key)
        assert [event["label"] for event in json_lines(sent.stdout)] == ["Otter", "Heron"]
        assert json_lines(listener.stdout.readline())[0]["label"] == "Otter"
        with running(LIVE, frames[1], key, until="open", command=[*there, sys.executable, "-c"], stdin=subprocess.PIPE):
            subprocess.run([*there, "ip", "link", "set", "far", "down"], check=True)
            line_with("'cut' closed", server.stderr)
