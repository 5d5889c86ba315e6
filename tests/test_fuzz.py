"""Seeded mutations of what our own readers take. Each is refused with a message, or works."""

import json
import subprocess
import sys
import zlib
from contextlib import suppress

import msgpack
import numpy as np
import safetensors
import safetensors.numpy
import zmq
from support import gestures

import stream_sba as sba
from stream_sba.formats.manifest import read_manifest

ODD = [None, True, -1, 0, 1, 3, 4096, 2**31, 2**63, 0.5, -1e308, 1e308, "", "x", [], [1], [0, 0, 0], {}]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(data), size=2)
        data[at : at + rng.integers(3)] = rng.bytes(rng.integers(3)) if rng.random() < 0.6 else data[other : other + 6]
    return bytes(data)


def test_messages(server, rng):
    opening = {"type": "open", "version": 1, "model": "gait", "rate": 120, "channels": 36, "lag": 0.5, "window": 1}
    kinds = [
        opening,
        opening | {"model": "english", "rate": 16000, "channels": 2, "dtype": "int16", "window": None},
        *({"type": "frames", "seq": seq, "data": rng.bytes(288)} for seq in (0, 2, 100, 2**52)),
        *({"type": kind, "model": "gait"} for kind in ("switch", "reload", "close")),
    ]
    with zmq.Context() as context, context.socket(zmq.DEALER) as client:
        client.rcvtimeo, client.rcvhwm = 30_000, 0
        client.connect(server.frames)
        for _ in range(6000):
            message = kinds[rng.integers(len(kinds))] | {"stream": "abc"[rng.integers(3)]}
            message |= {rng.choice(list(message)).item(): ODD[rng.integers(len(ODD))]} if rng.random() < 0.3 else {}
            client.send(mutated(msgpack.packb(message), rng) if rng.random() < 0.3 else msgpack.packb(message))
        client.send(msgpack.packb({"type": "close", "stream": "the end"}))
        codes = set()
        while (reply := msgpack.unpackb(client.recv())).get("stream") != "the end":
            codes.add(reply.get("code", reply["type"]))
    assert "internal" not in codes and {"opened", "switched", "closed", "bad_message", "wrong_input"} <= codes


def test_manifests(tmp_path, rng):
    np.save(tmp_path / "a.npy", gestures(3, rng)[0])
    (tmp_path / "a.txt").write_text("0\t0.3\tcircle\n0.3\t0.6\trest\n")
    texts = [
        b'file,label,group,rate,start,end\na.npy,walk,p1,50,0.1,0.7\n"a.npy",run,p2,50,,\n',
        b"file;annotation;rate;signal\na.npy;a.txt;50;channels\n",
        b"file,sequence,rate\na.npy,circle rest,50\n",
    ]
    read = 0
    for i in range(900):
        (tmp_path / "m.csv").write_bytes(mutated(texts[i % 3], rng))
        with suppress(sba.SbaError):
            read += bool(list(read_manifest(tmp_path / "m.csv")))
    assert 20 < read < 800


def places(node):
    """Each (holder, key) in a model's description that has a number, a name or an array."""
    for key, value in node["fields"].items():
        if isinstance(value, dict) and "part" in value:
            yield from places(value)
        elif key != "training":
            yield node["fields"], key


def damage(description, tensors, rng):
    every = list(places(description))
    holder, key = every[rng.integers(len(every))]
    value = holder[key]
    if not (isinstance(value, dict) and "tensor" in value) or rng.random() < 0.1:
        holder[key] = ODD[rng.integers(len(ODD))]
        return key
    array = np.frombuffer(zlib.decompress(tensors[value["tensor"]]), value["dtype"]).reshape(value["shape"]).copy()
    if (way := rng.integers(5)) == 0 and array.size:
        array.flat[rng.integers(array.size)] = np.array(rng.choice([-1, 0, 100, 4095, 30000, 2e9])).astype(array.dtype)
    elif way == 1:
        array = np.delete(array, slice(rng.integers(2), None if rng.random() < 0.3 else 2), rng.integers(array.ndim))
    elif way == 2:
        array = np.concatenate([array, array], rng.integers(array.ndim))
    else:
        array = (
            array.astype(rng.choice(["<f8", "<i4"])) if way == 3 else rng.choice([0, -1]).astype(array.dtype) * array
        )
    tensors[value["tensor"]] = np.frombuffer(zlib.compress(array.tobytes(), 1), np.uint8)
    value.update(dtype=array.dtype.str, shape=array.shape)
    return key


def use_damaged(path, count, seed):
    """In a process of its own, which a kernel that strays would crash. The checksums are made right again."""
    rng, source, used = np.random.default_rng(seed), sba.load(path).front.input, 0
    rows = rng.normal(0, 0.3, (int(source.rate), source.channels))
    with safetensors.safe_open(path, "numpy") as file:
        text, whole = file.metadata()["stream-sba"], safetensors.numpy.load_file(path)
    for _ in range(count):
        header, tensors = json.loads(text), dict(whole)
        print(damage(header["model"], tensors, rng), end=" ", flush=True)
        header["checksum"] = zlib.crc32(json.dumps(header["model"]).encode())
        safetensors.numpy.save_file(tensors, f"{path}.damaged", {"stream-sba": json.dumps(header)})
        with suppress(sba.SbaError):
            recognizer = sba.Recognizer(sba.load(f"{path}.damaged"), source.rate)
            assert all(np.isfinite(event[1:]).all() for event in recognizer.push(rows) + recognizer.finish())
            used += 1
    assert 0 < used < count / 2


def test_model_files(tmp_path, gait, gesture_model, phoneme_model, rng):
    examples = zip(*(gestures(12, rng) for _ in range(4)), strict=True)
    models = gait, gesture_model, phoneme_model, sba.train(*examples, rate=50, method="paper", max_trees=8, gaussians=1)
    paths = [str(tmp_path / f"{i}.sba") for i in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    done = subprocess.run([sys.executable, __file__, "250", "0", *paths], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, (done.stdout[-60:], done.stderr)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        use_damaged(name, int(sys.argv[1]), int(sys.argv[2]))
