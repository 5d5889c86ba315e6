// A stream's two plots: its signal under the segments, and its labels' probabilities.

import { BANDS } from "./history.js";
import { colour, theme } from "./theme.js";

const CURVES = 16; // labels that the probability plot shows at once
const STRIP = 22; // pixels above the signal, for the segments' names
const COLUMNS_A_SECOND = 60;
const picture = document.createElement("canvas");

function plot(element, history, { series, y, ticks, top, draw }) {
  const axis = {
    size: 22, gap: 8, space: 60, font: "11px Inter, system-ui", stroke: () => theme.faint, ticks: { show: false },
    grid: { stroke: () => theme.line, width: 1 },
    values: (_, splits) => splits.map((time) => (time && time > -history.span ? `${time} s` : "")),
  };
  const options = {
    width: element.clientWidth, height: element.clientHeight, padding: [top, 0, 0, 0], pxAlign: 0,
    legend: { show: false }, cursor: { show: false }, select: { show: false },
    scales: { x: { time: false, range: () => [-history.span, 0] }, y },
    axes: [ticks ? axis : { show: false }, { show: false }],
    series: [{}, ...series.map((each) => ({ width: 1.5, points: { show: false }, ...each }))],
    hooks: { draw: [draw] },
  };
  return new uPlot(options, [[], ...series.map(() => [])], element);
}

function write(context, text, x, y, room, style) {
  context.save(); // uPlot takes the font to be as it left it
  context.font = `600 ${12 * uPlot.pxRatio}px Inter, system-ui`;
  [context.textAlign, context.textBaseline, context.fillStyle] = ["center", "middle", style];
  if (context.measureText(text).width <= room) context.fillText(text, x, y);
  context.restore();
}

function spectrogram({ ctx, bbox }, { times, columns, now, span }) {
  const width = span * COLUMNS_A_SECOND;
  const image = new ImageData(width, BANDS);
  const pixels = new Uint32Array(image.data.buffer);
  const ink = theme.dark ? 0xe0f0c8 : 0x3a3410; // blue, green, red
  columns.forEach((column, i) => {
    const x = width - 1 - Math.round((now - times[i]) * COLUMNS_A_SECOND);
    if (x < 0) return;
    for (let band = 0; band < BANDS; band++) pixels[(BANDS - 1 - band) * width + x] = ink | ((column[band] ** 2 >> 8) << 24);
  });
  if (picture.width !== width) [picture.width, picture.height] = [width, BANDS];
  picture.getContext("2d").putImageData(image, 0, 0);
  ctx.drawImage(picture, bbox.left, bbox.top, bbox.width, bbox.height);
}

function segments(chart, history) {
  const { ctx, bbox } = chart;
  const { before, current, now } = history;
  const settled = history.segments.at(-1)?.[1] ?? 0;
  const open = current ? [[Math.max(current.start, settled), now, current.label]] : [];
  if (before && current) open.push([Math.max(before.start, settled), current.start, before.label]);
  const strip = (STRIP - 3) * uPlot.pxRatio;
  for (const [start, end, label] of [...history.segments, ...open]) {
    const number = history.number(label);
    const [left, right] = [start, end].map((time) => Math.max(0, chart.valToPos(time - now, "x", true)));
    if (number < 0 || right <= left) continue;
    ctx.fillStyle = colour(number, 0.13);
    ctx.fillRect(left, 0, right - left - 1, bbox.top + bbox.height);
    ctx.fillStyle = colour(number);
    ctx.fillRect(left, 0, right - left - 1, strip);
    write(ctx, label, (left + right) / 2, strip / 2, right - left, theme.card);
  }
}

export class Plots {
  #shown = []; // the label that each curve stands for

  constructor(signal, odds, history) {
    const audio = history.about.signal === "audio";
    const lines = audio ? [] : history.about.lines;
    this.history = history;
    this.signal = plot(signal, history, {
      series: audio ? [{}] : lines.map((_, i) => ({ stroke: () => colour(i, 0.85), width: 1.2 })),
      y: { range: (_, least, most) => (least < most ? uPlot.rangeNum(least, most, 0.05, false) : [least - 1, least + 1]) },
      top: STRIP,
      draw: (chart) => {
        if (audio) spectrogram(chart, history);
        segments(chart, history);
      },
    });
    const tint = (i, alpha) => () => colour(history.number(history.about.labels[this.#shown[i]]), alpha);
    this.odds = plot(odds, history, {
      series: Array.from({ length: CURVES }, (_, i) => ({ stroke: tint(i, 1), fill: tint(i, 0.14) })),
      y: { range: [0, 1] },
      ticks: true,
      top: 16,
      draw: (chart) => this.#namePeaks(chart),
    });
  }

  #namePeaks(chart) {
    const taken = [];
    this.#shown.forEach((number, i) => {
      const [values, label] = [chart.data[i + 1], this.history.about.labels[number]];
      const peak = values.lastIndexOf(Math.max(...values));
      const half = 4 * label.length * uPlot.pxRatio + 2;
      const x = Math.min(Math.max(chart.valToPos(chart.data[0][peak], "x", true), half), chart.bbox.width - half);
      if (values[peak] < 0.4 || taken.some(([other, reach]) => Math.abs(x - other) < half + reach)) return;
      taken.push([x, half]);
      const y = chart.valToPos(values[peak], "y", true) - 8 * uPlot.pxRatio;
      write(chart.ctx, label, x, y, Infinity, colour(this.history.number(label)));
    });
  }

  draw() {
    const { times, columns, odds, now, about } = this.history;
    for (const chart of [this.signal, this.odds]) {
      const { clientWidth: width, clientHeight: height } = chart.root.parentElement;
      if (width && (width !== chart.width || height !== chart.height)) chart.setSize({ width, height });
    }
    const lines = about.signal === "audio" ? [[null, null]] : about.lines.map((_, i) => columns.map((column) => column[i]));
    this.signal.setData([about.signal === "audio" ? [-1, 0] : times.map((time) => time - now), ...lines]);

    const curves = new Map();
    for (let i = odds.length - 1; i >= 0; i--) {
      for (const [number, chance] of odds[i][1]) {
        if (!curves.has(number) && chance > 0.25 && curves.size < CURVES) curves.set(number, odds.map(() => null));
      }
    }
    odds.forEach(([, likeliest], i) => {
      for (const [number, chance] of likeliest) {
        const curve = chance > 0.02 && curves.get(number);
        if (!curve) continue;
        curve[i] = chance;
        for (const beside of [i - 1, i + 1]) if (curve[beside] === null) curve[beside] = 0;
      }
    });
    this.#shown = [...curves.keys()];
    const unused = Array(CURVES - curves.size).fill(odds.map(() => null));
    this.odds.setData([odds.map(([time]) => time - now), ...curves.values(), ...unused]);
  }

  destroy() {
    this.signal.destroy();
    this.odds.destroy();
  }
}
