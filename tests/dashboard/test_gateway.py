from http.client import HTTPConnection

import numpy as np
import pytest
from browser import dashboard

import stream_sba as sba
from stream_sba.dashboard.lessons import Lesson, check_label
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Input, Recording

UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": 22 * "A" + "==",
    "Sec-WebSocket-Version": "13",
}


def test_other_sites_large_uploads_and_other_folders_are_refused(server, tmp_path):
    with dashboard(tmp_path, server.frames, server.labels) as running:
        own = running.address.removesuffix("/")

        def status(method, path, body=None, **headers):
            connection = HTTPConnection(own.removeprefix("http://"))
            connection.request(method, path, body, headers)
            return connection.getresponse().status

        assert status("GET", "/") == 200 and status("GET", "/api/watch", Origin=own, **UPGRADE) == 101
        assert status("GET", "/", Host="other.example") == 403
        for origin in {}, {"Origin": "http://other.example"}, {"Origin": "null"}, {"Origin": own + "0"}:
            for path in "/api/watch", "/api/microphone?rate=16000":
                assert status("GET", path, **origin, **UPGRADE) == 403
            assert status("POST", "/api/file?name=a.wav", b"x", **origin) == 403
        assert status("GET", "/../gateway.py") == 404
        assert status("POST", "/api/file?name=a.wav", Origin=own, **{"Content-Length": str(10**9)}) == 413
        assert status("POST", "/api/file?name=../../a.wav", b"x", Origin=own) == 422
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["lessons", "log"]


@pytest.mark.parametrize("label", ['a, "b"', "x;y;z", "# 1", "label", "wave 👋", "1.5"])
@pytest.mark.parametrize(
    ("signal", "source"),
    [("channels", Input(59.94, 3)), ("points", Input(120, 3, ("a.x", "a.y", "a.z"), "mm")), ("audio", Input(16000, 1))],
)
def test_examples_read_back_as_they_were_recorded(tmp_path, rng, label, signal, source):
    lesson, rows = Lesson(tmp_path, "Left Hand"), rng.normal(0, 0.1, (300, source.channels)).astype(np.float32)
    for _ in range(2):
        lesson.add(Recording("", rows, source, signal, check_label(label)), np.dtype("<f4"))
    found = list(read_manifest(lesson.manifest))
    assert [(r.label, r.signal, r.input) for r in found] == [(label, signal, source)] * 2
    np.testing.assert_array_equal(found[1].rows, rows)


@pytest.mark.parametrize("label", ["", "  ", "=1+1", "@x", "a\0b", "x" * 61])
def test_a_name_that_is_not_plain_text_is_refused(label):
    with pytest.raises(sba.SbaError, match="class"):
        check_label(label)
