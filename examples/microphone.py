"""Print the phonemes that a microphone hears, until Ctrl-C: python microphone.py [DEVICE]"""

import sys
from contextlib import suppress

import stream_sba as sba

model = sba.load("english")
with suppress(KeyboardInterrupt), sba.Microphone(*sys.argv[1:]) as microphone:
    recognizer = sba.Recognizer(model, microphone.rate)
    print("Listening", file=sys.stderr)
    for block in microphone:
        for event in recognizer.push(block):
            if event.final:
                print(event.label, flush=True)
