// Keeps the page in step with the gateway.

import { Card } from "./card.js";
import { LessonPanel } from "./lesson.js";
import { offerFiles, offerMicrophone } from "./sources.js";
import { followTheme } from "./theme.js";

const ENDED_SECONDS = 20; // that a stream stays after its end
const MOST_CARDS = 200;
const PLOTS_A_SECOND = 30; // over all cards, so that many streams cost no more than a few

const $ = (selector) => document.querySelector(selector);
const cards = new Map();
const unshown = new Set();
const limits = {};
let socket;
let problem = "Connecting";

const send = (command) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(command));
const panel = new LessonPanel(send, refresh);

function complain(text) {
  $("#notice span").textContent = text;
  $("#notice").hidden = false;
}

function refresh() {
  const open = [...cards.values()].filter((card) => !card.ended).length + unshown.size;
  const more = unshown.size ? `, of which ${unshown.size} are not shown` : "";
  const state = problem ? "Not connected" : `${open || "No"} ${open === 1 ? "stream" : "streams"}${more}`;
  if ($("#connection").textContent !== state) $("#connection").textContent = state;
  $("#connection").classList.toggle("live", !problem);
  $("#offline").hidden = !problem || problem === "Connecting";
  if ($("#offline").textContent !== (problem ?? "")) $("#offline").textContent = problem;
  $("#empty").hidden = cards.size > 0 || Boolean(problem);
  for (const card of cards.values()) card.element.classList.toggle("pupil", card.name === panel.stream);
  panel.open = cards.get(panel.stream)?.ended === false;
}

function end(card) {
  card.end();
  setTimeout(() => {
    if (cards.get(card.name) !== card) return;
    card.remove();
    cards.delete(card.name);
    refresh();
  }, 1000 * ENDED_SECONDS);
}

function hear(news) {
  const { stream } = news;
  let card = cards.get(stream);
  if (news.about && (!card || card.ended)) {
    if (!card && cards.size >= MOST_CARDS) unshown.add(stream);
    else {
      const fresh = new Card(stream, limits.span, (name) => panel.show(name));
      $("#streams").insertBefore(fresh.element, card?.element ?? null);
      card?.remove();
      cards.set(stream, (card = fresh));
    }
  }
  card?.add(news);
  if (news.closed && card) end(card);
  if (news.closed) unshown.delete(stream);
  if (news.about || news.closed) refresh();
}

const handlers = {
  news: hear,
  error: ({ message }) => complain(message),
  lesson: (lesson) => lesson.stream === panel.stream && panel.setExamples(lesson),
  training: (state) => state.stream === panel.stream && panel.setTraining(state),
  server: (state) => {
    problem = state.problem && `The recognizer has stopped: ${state.problem}. This page carries on when it is back.`;
    refresh();
  },
  hello: (hello) => {
    Object.assign(limits, hello);
    panel.longest = hello.example;
    panel.show(new URLSearchParams(location.search).get("teach"));
  },
};

function connect() {
  socket = new WebSocket(`ws://${location.host}/api/watch`);
  socket.onmessage = ({ data }) => JSON.parse(data).forEach((message) => handlers[message.type](message));
  socket.onclose = () => {
    problem = "The dashboard has stopped. Run “stream-sba dashboard” again, and this page carries on. Your examples are saved.";
    for (const card of cards.values()) if (!card.ended) end(card);
    unshown.clear();
    refresh();
    setTimeout(connect, 1000);
  };
}

let drawn = 0;

/** The card that has waited longest gets its turn. */
function animate(now) {
  requestAnimationFrame(animate);
  if (now - drawn < 1000 / PLOTS_A_SECOND - 9) return;
  const [card] = [...cards.values()].filter((each) => each.visible && each.stale).sort((a, b) => a.drawn - b.drawn);
  if (!card) return;
  card.draw();
  card.drawFigure();
  card.drawn = drawn = now;
}

$("#notice button").onclick = () => ($("#notice").hidden = true);
followTheme($("#theme"), () => {
  for (const card of cards.values()) {
    card.stale = true;
    card.showLabel();
  }
});
addEventListener("resize", () => cards.forEach((card) => (card.stale = true)));
offerMicrophone(complain);
offerFiles(complain, limits);
connect();
requestAnimationFrame(animate);
