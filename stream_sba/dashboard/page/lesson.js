// The panel in which one stream is taught.

import { colour } from "./theme.js";

const $ = (selector) => document.querySelector(selector);
const ENOUGH = 5; // examples of a class

export class LessonPanel {
  stream = null;
  #held = null; // a timer, while an example is being recorded
  #classes = new Map();
  #open = false;
  #training = false;

  constructor(send, changed) {
    this.send = (type, rest) => send({ type, stream: this.stream, ...rest });
    this.changed = changed;
    $("#leave").onclick = () => this.show(null);
    $("#train").onclick = () => this.send("train");
    $("#label").oninput = () => this.#refresh();
    $("#label").onkeydown = ({ key }) => key === "Enter" && $("#hold").focus();
    $("#hold").onpointerdown = ({ pointerId, button }) => {
      $("#hold").setPointerCapture(pointerId);
      if (button === 0) this.#hold();
    };
    $("#hold").onlostpointercapture = () => this.#release();
    addEventListener("blur", () => this.#release());
    addEventListener("keyup", ({ key }) => [" ", "Enter"].includes(key) && this.#release());
    addEventListener("keydown", (event) => {
      const meant = event.target === $("#hold") ? [" ", "Enter"] : event.target === document.body ? [" "] : [];
      if (this.stream === null || !meant.includes(event.key)) return;
      event.preventDefault();
      if (!event.repeat) this.#hold();
    });
  }

  show(stream) {
    this.#release();
    this.stream = stream;
    $("#teach").hidden = stream === null;
    history.replaceState(null, "", stream === null ? "/" : `?${new URLSearchParams({ teach: stream })}`);
    this.changed();
    if (stream === null) return;
    $("#pupil").textContent = `Teach ${stream}`;
    this.setExamples({ examples: [] });
    this.send("lesson");
    $("#label").focus();
  }

  /** Whether its stream can be recorded. */
  set open(open) {
    this.#open = open;
    if (!open) this.#release();
    this.#refresh();
  }

  #hold() {
    if (this.#held || $("#hold").disabled) return;
    this.send("hold", { label: $("#label").value });
    this.#held = setTimeout(() => this.#release(), 1000 * this.longest);
    $("#hold").classList.add("holding");
    $("#hold").firstChild.data = "Recording ";
  }

  #release() {
    if (!this.#held) return;
    clearTimeout(this.#held);
    this.#held = null;
    this.send("release");
    $("#hold").classList.remove("holding");
    $("#hold").firstChild.data = "Hold to record ";
  }

  #refresh() {
    const named = $("#label").value.trim() !== "";
    const few = [...this.#classes].find(([, examples]) => examples.length < ENOUGH);
    $("#hold").disabled = !this.#open || !named;
    $("#train").disabled = this.#training || this.#classes.size < 2;
    $("#advice").textContent = [
      [!this.#open, "The stream is not open, so nothing can be recorded."],
      [!named && !this.#classes.size, "Name a class, then hold the button while you show it."],
      [few, `About ${ENOUGH} examples of each class work well. “${few?.[0]}” has ${few?.[1].length}.`],
      [this.#classes.size === 1, "Now name a second class."],
      [true, ""],
    ].find(([holds]) => holds)[1];
  }

  setExamples({ examples, manifest }) {
    const focused = $("#examples").contains(document.activeElement);
    const place = [...document.querySelectorAll("#examples :is(input, button)")].indexOf(document.activeElement);
    this.#classes = Map.groupBy(examples, (example) => example.label);
    const groups = [...this.#classes.keys()].sort().flatMap((label, number) => {
      const [heading, list] = ["h3", "ul"].map((tag) => document.createElement(tag));
      heading.textContent = `${label} · ${this.#classes.get(label).length}`;
      list.append(...this.#classes.get(label).map((example, i) => this.#row(example, i + 1, number)));
      return [heading, list];
    });
    $("#examples").replaceChildren(...groups);
    $("#classes").replaceChildren(...[...this.#classes.keys()].map((label) => new Option(label)));
    $("#manifest").textContent = examples.length ? `Saved in ${manifest}` : "";
    if (focused) (document.querySelectorAll("#examples :is(input, button)")[place] ?? $("#label")).focus();
    this.#refresh();
  }

  #row({ file, label, seconds, sketch }, place, number) {
    const row = $("#example").content.firstElementChild.cloneNode(true);
    const [picture, input, length, button] = row.children;
    picture.style.color = colour(number);
    for (const line of sketch) {
      const curve = document.createElementNS(picture.namespaceURI, "polyline");
      curve.setAttribute("points", line.map((value, i) => `${(100 * i) / (line.length - 1)},${100 - value}`).join(" "));
      picture.append(curve);
    }
    Object.assign(input, { value: label, ariaLabel: `Class of example ${place} of ${label}` });
    input.onchange = () => this.send("relabel", { file, label: input.value });
    length.textContent = seconds === null ? "unreadable" : `${seconds.toFixed(1)} s`;
    Object.assign(button, { ariaLabel: `Delete example ${place} of ${label}`, onclick: () => this.send("delete", { file }) });
    return row;
  }

  setTraining({ stage, share, result, problem }) {
    this.#training = stage !== undefined;
    Object.assign($("#progress"), { hidden: !this.#training, value: share ?? 0 });
    $("#result").classList.toggle("problem", problem !== undefined);
    $("#result").textContent = stage ?? problem ?? (result ? verdict(result) : "");
    this.#refresh();
  }
}

function verdict({ classes, error, seconds, live }) {
  const checked = error === null ? "There were too few examples to check it." : `On held-out examples it was ${Math.round(100 * (1 - error))}% right.`;
  return `${live ? "Live" : "Saved"}: ${classes} classes, in ${seconds.toFixed(1)} s. ${checked}`;
}
