// The browser's microphone, and files that are chosen or dropped.

const $ = (selector) => document.querySelector(selector);
const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it beside the address, and try again.",
  NotFoundError: "No microphone was found. Plug one in, and try again.",
};

export function offerMicrophone(complain) {
  const button = $("#microphone");
  let socket = null;
  const show = (on) => Object.assign(button, { ariaPressed: on, textContent: on ? "Stop microphone" : "Use microphone" });

  async function start() {
    // The model takes out level and noise itself, and was not trained on what a browser leaves of speech.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    const media = await navigator.mediaDevices.getUserMedia({ audio });
    const [track] = media.getTracks();
    const context = new AudioContext();
    await context.audioWorklet.addModule("capture.js");
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 });
    const own = (socket = new WebSocket(`ws://${location.host}/api/microphone?rate=${context.sampleRate}`));
    capture.port.onmessage = ({ data }) => own.readyState === WebSocket.OPEN && own.send(data);
    context.createMediaStreamSource(media).connect(capture);
    track.onended = () => {
      complain("The microphone was unplugged.");
      own.close();
    };
    own.onmessage = ({ data }) => complain(data);
    own.onclose = () => {
      track.stop();
      context.close();
      socket = null;
      show(false);
    };
    show(true);
  }

  let starting = false;
  button.onclick = async () => {
    if (socket || starting) return socket?.close();
    starting = true;
    await start().catch((error) => complain(REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`));
    starting = false;
  };
}

export function offerFiles(complain, limits) {
  const playing = new Set();

  async function play(file) {
    if (file.size > limits.upload) return complain(`${file.name}: the limit for a file is ${limits.upload / 1e6} MB`);
    const request = new AbortController();
    playing.add(request);
    $("#stop").hidden = false;
    try {
      const options = { method: "POST", body: file, signal: request.signal };
      const response = await fetch(`api/file?${new URLSearchParams({ name: file.name })}`, options);
      if (!response.ok) complain(await response.text());
    } catch (error) {
      if (error.name !== "AbortError") complain(`${file.name} could not be sent: ${error.message}`);
    }
    playing.delete(request);
    $("#stop").hidden = !playing.size;
  }

  $("#play").onclick = () => $("#file").click();
  $("#stop").onclick = () => playing.forEach((request) => request.abort());
  $("#file").onchange = ({ target }) => {
    [...target.files].forEach(play);
    target.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") [...event.dataTransfer.files].forEach(play);
    });
  }
}
