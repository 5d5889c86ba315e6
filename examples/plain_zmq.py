"""Send audio and get its labels with pyzmq and msgpack alone: python plain_zmq.py FILE.wav [FRAMES_ENDPOINT]"""

import sys
import wave

import msgpack
import zmq

socket = zmq.Context.instance().socket(zmq.DEALER)
socket.rcvtimeo, socket.linger = 10_000, 0
socket.connect(sys.argv[2] if len(sys.argv) > 2 else "tcp://127.0.0.1:5870")


def send(kind, **fields):
    socket.send(msgpack.packb({"type": kind, "stream": "plain", **fields}))


def receive():
    message = msgpack.unpackb(socket.recv())
    if message["type"] == "error":
        sys.exit(message["message"])
    if message["type"] == "event":
        print(message["start"], message["end"], message["label"])
    return message


with wave.open(sys.argv[1]) as audio:  # of 16-bit samples
    send("open", version=1, rate=audio.getframerate(), channels=audio.getnchannels(), dtype="int16", events=True)
    credit = 0
    for seq in range(0, audio.getnframes(), 1024):
        while credit < seq + 1024:
            credit = receive().get("upto", credit)
        send("frames", seq=seq, data=audio.readframes(1024))
send("close")
while receive()["type"] != "closed":
    pass
