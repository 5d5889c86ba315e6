"""Stream a file from one asyncio task while another prints its labels.

python send_and_subscribe.py FILE [FRAMES_ENDPOINT LABELS_ENDPOINT]
"""

import asyncio
import sys

import stream_sba as sba


async def send(recording, frames):
    source = recording.input
    async with sba.AsyncSender("example", source.rate, source.names or source.channels, frames=frames) as sender:
        step = round(source.rate / 10)
        for at in range(0, len(recording.rows), step):
            await sender.push(recording.rows[at : at + step])
            await asyncio.sleep(0.1)


async def main(file, frames="tcp://127.0.0.1:5870", labels="tcp://127.0.0.1:5871"):
    recording = sba.read_recording(file)
    async with sba.AsyncSubscriber(labels, "example") as subscriber, asyncio.TaskGroup() as tasks:
        tasks.create_task(send(recording, frames))
        async for _, event in subscriber:
            print(event.start, event.end, event.label)
            if event.end > recording.seconds - 1e-3:
                break


asyncio.run(main(*sys.argv[1:]))
