"""A private PulseAudio server with a microphone that programs can play into, for tests and benchmarks.

On Debian it needs libportaudio2, pulseaudio, pulseaudio-utils and libasound2-plugins. PortAudio calls it `pulse`.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

RATE = 48_000
SINK = f"module-null-sink sink_name=vmic rate={RATE} norewinds=1"  # `paplay FILE` reaches the microphone


class Pulse(NamedTuple):
    process: subprocess.Popen
    environment: dict[str, str]  # for programs that are to use it


@contextmanager
def virtual_microphone(module: str = SINK) -> Iterator[Pulse]:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"XDG_RUNTIME_DIR": home, "PULSE_SERVER": f"unix:{home}/native"}
        modules = "-L", f"module-native-protocol-unix socket={home}/native auth-anonymous=1", "-L", module
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", *modules]
        private = environment | {"HOME": home, "XDG_CONFIG_HOME": home}
        with subprocess.Popen(command, env=private, stderr=subprocess.DEVNULL) as process:
            try:
                while subprocess.run(["pactl", "info"], env=environment, capture_output=True).returncode:
                    if process.poll() is not None:
                        raise RuntimeError("pulseaudio did not start")
                    time.sleep(0.05)
                yield Pulse(process, environment)
            finally:
                process.kill()
