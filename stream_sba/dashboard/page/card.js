// One stream on the page. Names and labels are only ever set as text.

import { drawMarkers, drawMouth } from "./figures.js";
import { History } from "./history.js";
import { Plots } from "./plots.js";
import { colour } from "./theme.js";

const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.card.visible = isIntersecting;
});

export class Card {
  visible = false;
  stale = true;
  ended = false;
  drawn = 0; // when
  #view = {};

  constructor(name, span, teach) {
    this.name = name;
    this.history = new History(span);
    this.element = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    this.element.card = this;
    this.element.ariaLabel = name;
    this.#set("h2", name);
    Object.assign(this.#part(".teach"), { onclick: () => teach(name), ariaLabel: `Teach ${name}` });
    onScreen.observe(this.element);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #set(selector, text) {
    const part = this.#part(selector);
    if (part.textContent !== text) part.textContent = text;
    return part;
  }

  add(news) {
    const { about, load, selected } = news;
    this.history.add(news);
    this.stale = true;
    if (about) {
      const count = { audio: "audio", points: `${about.channels / 3} markers`, channels: `${about.channels} channels` };
      this.#set(".model", about.model ?? "no model");
      this.#set(".form", `${count[about.signal]} at ${about.rate.toLocaleString("en")} Hz`);
      this.#part(".figure").hidden = !about.visemes && about.signal !== "points";
      this.#part(".figure").ariaLabel = about.visemes ? "A mouth that follows the speech" : "The markers";
    }
    if (selected) {
      const names = selected.map((feature) => feature.name);
      Object.assign(this.#set(".selected", `Selected: ${names.join(", ")}`), { hidden: !names.length, title: names.join("\n") });
    }
    if (load) {
      this.#set(".delay", `delay ${(1000 * load.delay).toFixed(1)} ms`);
      this.#set(".lost", `${load.lost.toLocaleString("en")} rows lost`).classList.toggle("some", load.lost > 0);
    }
    if (about || "current" in news) this.showLabel();
  }

  showLabel() {
    const { current, about } = this.history;
    const number = this.history.number(current?.label);
    const waiting = about.model === null ? "not taught" : "…";
    const text = current ? (current.label === "sil" ? "silence" : (current.label ?? "none of these")) : waiting;
    const label = this.#set(".label", text);
    label.classList.toggle("none", number < 0);
    label.style.color = number < 0 ? "" : colour(number);
    label.style.setProperty("--letters", number < 0 ? 18 : Math.max(text.length, 3));
  }

  end() {
    this.ended = true;
    this.element.classList.add("ended");
    this.#set(".model", "ended");
  }

  draw() {
    const { current, odds, about } = this.history;
    const chance = odds.at(-1)?.[1].find(([number]) => about.labels[number] === current?.label)?.[1];
    const hint = about.model === null ? "Press Teach to show it some examples" : "\u00a0";
    this.#set(".sure", chance === undefined ? hint : `${Math.round(100 * chance)}% likely`);
    this.plots ??= new Plots(this.#part(".signal"), this.#part(".odds"), this.history);
    this.plots.draw();
    this.stale = false;
  }

  drawFigure() {
    const canvas = this.#part(".figure");
    if (canvas.hidden) return;
    const [context, ratio] = [canvas.getContext("2d"), devicePixelRatio];
    if (canvas.width !== Math.round(176 * ratio)) [canvas.width, canvas.height] = [Math.round(176 * ratio), 144 * ratio];
    context.reset();
    context.scale(ratio, ratio);
    (this.history.about.visemes ? drawMouth : drawMarkers)(context, this.history, this.#view);
  }

  remove() {
    onScreen.unobserve(this.element);
    this.plots?.destroy();
    this.element.remove();
  }
}
