// Runs on the audio thread, and passes on the microphone's samples about every 20 ms.

const SIZE = 128 * Math.round((0.02 * sampleRate) / 128);

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    samples = [];

    process([[channel]]) {
      this.samples.push(...(channel ?? []));
      if (this.samples.length >= SIZE) this.port.postMessage(Float32Array.from(this.samples.splice(0)));
      return true;
    }
  },
);
