"""Figures of the live paths: python tools/live.py DATA [microphone] [delay] [sessions]

Linux only: see virtual_microphone.py for what it needs. `microphone` plays english/test in real time.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import soundfile
from processes import COMMAND, cost, run_parts
from scipy.signal import correlate, resample_poly
from virtual_microphone import RATE, virtual_microphone

import stream_sba as sba
from stream_sba.features.spectrum import HIGHEST_HZ, filterbank
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Recording
from stream_sba.tallies import tally_decoding
from stream_sba.wire.connection import block
from stream_sba.wire.subscriber import Topics


@contextmanager
def running(*arguments: object, until: str, **options: object) -> Iterator[subprocess.Popen]:
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            next(line for line in process.stderr if until in line)
            yield process
        finally:
            process.terminate()
            sys.stderr.write("".join(line for line in process.stderr if "overflow" in line or "Error" in line))


def endpoints(scratch: Path) -> list[str]:
    return ["--frames", f"ipc://{scratch}/frames", "--labels", f"ipc://{scratch}/labels"]


def at_48k(recordings: list[Recording], pause: float) -> np.ndarray:
    parts = [np.pad(recording.rows[:, 0], (round(pause * 16_000), 0)) for recording in recordings]
    return np.clip(resample_poly(np.concatenate(parts), 3, 1), -1, 0.999)


def microphone(data: Path, scratch: Path) -> None:
    """One stream for all the files, with half a second between them."""
    manifest, model = data / "english" / "test.csv", sba.load("english")
    recordings = list(read_manifest(manifest))
    soundfile.write(scratch / "speech.wav", at_48k(recordings, 0.5), RATE)
    with (
        virtual_microphone() as pulse,
        (scratch / "events").open("w") as out,
        running("listen", "--device", "pulse", until="Listening", env=pulse.environment, stdout=out),
    ):
        subprocess.run(["paplay", scratch / "speech.wav"], env=pulse.environment, check=True)
        time.sleep(1)
    events = [sba.Event.from_map(json.loads(line)) for line in (scratch / "events").read_text().splitlines()]
    truth = [segment for recording in recordings for segment in recording.truth]
    heard = tally_decoding(events, truth, model.labels).rates()["label_error_rate"]
    filed = sba.evaluate(model, manifest)["label_error_rate"]
    print(f"PER through the microphone: {heard:.1%}; of the files: {filed:.1%}")


def delay(data: Path, scratch: Path) -> None:
    """Sound is written to the device a millisecond at a time, and each partial label is traced to its last sample."""
    sound = at_48k(list(read_manifest(data / "english" / "test.csv"))[:8], 0.5)
    blocks = (sound[: len(sound) // 48 * 48] * 32768).astype("<i2").reshape(-1, 48)
    written, partials, heard, opening = np.zeros(len(blocks)), [], [], {}
    module = f"module-pipe-source file={scratch}/sound format=s16le rate={RATE} channels=1"

    def play() -> None:
        with (scratch / "sound").open("wb", buffering=0) as device:
            began = time.perf_counter()
            for i, samples in enumerate(blocks):
                time.sleep(max(0, began + i / 1000 - time.perf_counter()))
                written[i] = time.perf_counter()
                device.write(samples.tobytes())

    with (
        virtual_microphone(module) as pulse,
        running("serve", *endpoints(scratch), until="Ready"),
        closing(Topics(endpoints(scratch)[3], ["frames", "partial"], "mic")) as topics,
    ):
        player = threading.Thread(target=play)
        player.start()
        mic = "mic", "--device", "pulse", *endpoints(scratch)[:2]
        with running(*mic, until="Sending", env=pulse.environment, stdout=subprocess.DEVNULL):
            while player.is_alive():
                match block(topics.read(0.1)):
                    case "partial", message, _:
                        partials.append((time.perf_counter(), message["end"]))
                    case "frames", message, _:
                        heard.append(message["data"])
                    case "status", {"open": found}, _:
                        opening = found
    rate = opening["rate"]
    samples = resample_poly(np.frombuffer(b"".join(heard), "<f4")[:: opening["channels"]], RATE, round(rate))
    # Where the stream began in the sound, judged from its end, in case that anything was dropped at the start.
    tail = correlate(sound, samples[-5 * RATE :], "valid").argmax() - (len(samples) - 5 * RATE)
    window = len(filterbank(rate, HIGHEST_HZ).window) / rate
    ahead = (sba.load("english").pool.lookahead - 0.5) / 120 + window / 2
    delays = [1000 * (now - written[int((end + ahead) * 1000 + tail / 48)]) for now, end in partials if end > 2]
    middle, high, highest = np.percentile(delays, [50, 95, 99])
    print(f"Beyond a look-ahead of {1000 * ahead:.0f} ms, {len(delays)} partial labels took {middle:.1f} ms (median),")
    print(f"{high:.1f} ms (95th percentile) and {highest:.1f} ms (99th).")


def resident(process: subprocess.Popen) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def stream(frames: str, recording: Recording, model: str, seconds: int, rows: int) -> None:
    """In messages of `rows`, as a live source would send them, but at once."""
    source = recording.input
    with sba.Sender("live", source.rate, source.channels, model=model, frames=frames) as sender:
        for at in range(0, round(seconds * source.rate), rows):
            sender.push(recording.rows[at % (len(recording.rows) - rows) :][:rows])


def sessions(data: Path, scratch: Path) -> None:
    sba.train(data / "runners" / "train.csv", progress=False).save(gait := scratch / "gait.sba")
    speech = list(read_manifest(data / "english" / "test.csv"))
    talk = Recording("", np.concatenate([recording.rows for recording in speech]), speech[0].input, "audio")
    cases = [
        ("speech, 10 ms a message", "english", talk, 160),
        ("16 markers, a frame a message", gait, next(read_manifest(data / "runners" / "test.csv")), 1),
    ]
    print("| session | minutes | file | `record` memory | `replay` memory | `replay --speed 0` | `recognize` | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with running("serve", "english", gait, *endpoints(scratch), until="Ready"):
        for (name, model, recording, rows), minutes in ((case, length) for case in cases for length in (6, 60)):
            session, plain = scratch / "session.mcap", scratch / "plain.npy"
            with running("record", session, "--overwrite", *endpoints(scratch)[2:], until="Recording") as recorder:
                stream(endpoints(scratch)[1], recording, Path(model).stem, 60 * minutes, rows)
                time.sleep(1)
                recording_memory = resident(recorder)
            replaying, memory = cost("replay", session, "--speed", 0, *endpoints(scratch)[:2])
            np.save(plain, sba.read_recording(session).rows)
            direct = cost("recognize", model, plain, "--rate", recording.input.rate)[0]
            sizes = (f"{size:.0f} MB" for size in (session.stat().st_size / 1e6, recording_memory, memory))
            times = f"{replaying:.1f} s | {direct:.1f} s | {replaying / direct:.2f}"
            print(f"| {name} | {minutes} | {' | '.join(sizes)} | {times} |", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, microphone, delay, sessions)
