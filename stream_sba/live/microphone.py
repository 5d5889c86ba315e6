"""A sound card's input, through PortAudio."""

import logging
import math
import queue
import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import SbaError, listing, require
from stream_sba.live.feed import drained
from stream_sba.recording import Chunk, Input

_BLOCK_SECONDS = 0.004
_BUFFER_SECONDS = 10.0  # kept for a reader that has fallen behind
_SILENT_SECONDS = 3.0  # without a block, after which the device is taken to be gone
_CHOOSE = "see --list-devices, and choose one with --device"

log = logging.getLogger(__name__)


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise SbaError(
            "a microphone needs the PortAudio library: 'sudo apt install libportaudio2' on Debian or Ubuntu, "
            "'sudo dnf install portaudio' on Fedora. Or pipe audio into 'stream-sba send -'"
        ) from error
    return sounddevice


def input_devices() -> list[dict[str, Any]]:
    """PortAudio's description of each, with `default` and the name of its `api`."""
    sounddevice = _sounddevice()
    default, apis = sounddevice.default.device[0], sounddevice.query_hostapis()
    return [
        device | {"default": device["index"] == default, "api": apis[device["hostapi"]]["name"]}
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def _find(wanted: str | int | None) -> dict[str, Any]:
    """By number, name or part of a name. Windows lists a device once for each of its sound systems."""
    devices = input_devices()
    require(devices, "no microphone found: plug one in, and allow this program to use it")
    name = str(wanted).casefold()
    if wanted is None:
        found = [device for device in devices if device["default"]]
        require(found, f"there is no default microphone: {_CHOOSE}")
    else:
        found = [device for device in devices if name in (str(device["index"]), device["name"].casefold())]
        found = found or [device for device in devices if name in device["name"].casefold() and not name.isdigit()]
        require(found, f"no microphone {wanted!r} among {listing(d['name'] for d in devices)}: {_CHOOSE}")
        names = {device["name"] for device in found}
        require(len(names) == 1, f"{wanted!r} could be any of {listing(sorted(names))}: {_CHOOSE}")
    return min(found, key=lambda device: device["default_low_input_latency"])


class Microphone:
    """Records between entering and leaving `with`, at the device's own rate. Iterating yields blocks (n, channels).

    device: a number, or a name or part of one. channels: how many of its inputs; by default, up to two.
    """

    def __init__(self, device: str | int | None = None, channels: int | None = None) -> None:
        self._device = found = _find(device)
        self.name: str = found["name"]
        self.rate: float = found["default_samplerate"]
        self.channels: int = min(2, found["max_input_channels"]) if channels is None else channels
        self.input = Input(self.rate, self.channels)
        self.overflows = 0  # times that sound was lost, because the device or this program fell behind
        self.peak = 0.0  # of the latest blocks, where full scale is 1
        self._blocks = queue.Queue[Chunk | Exception | None](round(_BUFFER_SECONDS / _BLOCK_SECONDS))
        self._dropped = 0

    def __enter__(self) -> Self:
        sounddevice = _sounddevice()
        try:
            self._stream = sounddevice.InputStream(
                self.rate,
                round(self.rate * _BLOCK_SECONDS),
                self._device["index"],
                self.channels,
                "float32",
                "low",
                callback=self._copy,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise SbaError(
                f"cannot record from {self.name!r} ({error.args[0]}): close programs that use it, or {_CHOOSE}"
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def _copy(self, block: NDArray[np.float32], count: int, _: object, status: Any) -> None:
        """Runs on PortAudio's thread, so it must not wait for anything."""
        self.overflows += status.input_overflow
        try:
            self._blocks.put_nowait(Chunk(self._dropped, block.copy()))
            self._dropped = 0
        except queue.Full:
            self.overflows += not self._dropped
            self._dropped += count

    def chunks(self) -> Iterator[Chunk]:
        heard, reported, overflows = time.monotonic(), -math.inf, 0
        for chunk in drained(self._blocks, self.channels):
            now = time.monotonic()
            if len(chunk.rows):
                fading = 0.01 ** (len(chunk.rows) / self.rate)  # 40 dB a second
                heard, self.peak = now, max(float(abs(chunk.rows).max()), self.peak * fading)
            elif not self._stream.active or now - heard > _SILENT_SECONDS:
                raise SbaError(f"{self.name!r} has stopped: if it was unplugged, plug it in and start again")
            if self.overflows > overflows and now - reported > 1:
                overflows, reported = self.overflows, now
                log.warning("%r has lost sound: %d overflows so far. Is the machine busy?", self.name, overflows)
            yield chunk

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        """Sound that was dropped comes as NaN, so that times stay right."""
        for missing, rows in self.chunks():
            if missing:
                yield np.full((missing, self.channels), np.nan, np.float32)
            if len(rows):
                yield rows
