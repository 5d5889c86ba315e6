// The picture beside a label: a mouth for speech, or the markers. Both draw on a sheet of 176 by 144.

import { theme } from "./theme.js";

// For each Oculus viseme: how far the lips part, their width, and how much shows of the teeth and the tongue.
const SHAPES = {
  sil: [0.02, 0.8, 0, 0], PP: [0, 0.72, 0, 0], FF: [0.14, 0.85, 1.4, 0], TH: [0.3, 0.82, 0.7, 1.3],
  DD: [0.34, 0.86, 0.9, 0.6], kk: [0.45, 0.84, 0.6, 0.2], CH: [0.34, 0.64, 1.1, 0], SS: [0.2, 0.98, 1.2, 0],
  nn: [0.36, 0.84, 0.6, 1], RR: [0.32, 0.6, 0.4, 0.4], aa: [1, 0.84, 0.6, 0.5], E: [0.6, 0.95, 0.7, 0.5],
  ih: [0.38, 1, 0.8, 0.3], oh: [0.8, 0.56, 0.2, 0.3], ou: [0.36, 0.4, 0, 0],
};

export function drawMouth(context, { odds, about }) {
  const shape = [0, 0, 0, 0];
  const recent = odds.slice(-3).flatMap(([, likeliest]) => likeliest);
  const weights = [["sil", 0.01], ...recent.map(([number, chance]) => [about.visemes[number], chance])];
  const total = weights.reduce((sum, [, weight]) => sum + weight, 0);
  for (const [viseme, weight] of weights) SHAPES[viseme].forEach((part, i) => (shape[i] += (part * weight) / total));
  const [open, half, teeth, tongue] = [shape[0] * 56, shape[1] * 66, shape[2] * 11, shape[3]];
  const [top, bottom, round] = [-0.35 * open, open, half * (1.1 - 0.6 * shape[1])];
  const fill = (style, path) => {
    context.fillStyle = style;
    context.fill(new Path2D(path));
  };
  const gap = `M${-half} 0C${-round} ${top} ${round} ${top} ${half} 0C${round} ${bottom} ${-round} ${bottom} ${-half} 0`;
  const [wide, up] = [half + 9, 0.75 * top - 17];
  context.translate(88, 62);
  fill("#d9706f", `M${-wide} 0Q${-round} ${up + 2} -13 ${up}Q-5 ${up} 0 ${up + 4}Q5 ${up} 13 ${up}Q${round} ${up + 2} ${wide} 0
    C${round + 10} ${bottom + 27} ${-round - 10} ${bottom + 27} ${-wide} 0`);
  [context.strokeStyle, context.lineWidth] = ["#7a2f38", 2];
  context.stroke(new Path2D(gap));
  context.clip(new Path2D(gap));
  fill("#3b1219", gap);
  fill("#e88b93", `M-36 ${bottom}C-32 ${bottom * (0.55 - 0.5 * tongue)} 32 ${bottom * (0.55 - 0.5 * tongue)} 36 ${bottom}`);
  fill("#fbf7ef", `M-70 ${0.75 * top}h140v${teeth}h-140zM-70 ${0.75 * bottom}h140v${-0.5 * teeth}h-140z`);
}

/** The longest axis is drawn upright. `view` keeps the axes and the scale steady from frame to frame. */
export function drawMarkers(context, { points, selected }, view) {
  const seen = points?.filter((point) => !point.includes(null)) ?? [];
  if (!seen.length) return;
  const ranges = [0, 1, 2].map((axis) => [Math.min, Math.max].map((end) => end(...seen.map((point) => point[axis]))));
  const sizes = ranges.map(([least, most]) => most - least);
  view.sizes = sizes.map((size, axis) => Math.max(size, 0.998 * (view.sizes?.[axis] ?? 0)));
  const [up, across, deep] = [0, 1, 2].sort((a, b) => view.sizes[b] - view.sizes[a]);
  const scale = 128 / (Math.max(view.sizes[up], (view.sizes[across] + 0.3 * view.sizes[deep]) / 1.3) || 1);
  const place = (point) => {
    const [x, y, z] = [across, up, deep].map((axis) => scale * (point[axis] - ranges[axis][0] - sizes[axis] / 2));
    return [88 + 0.95 * x + 0.3 * z, 72 - y];
  };
  const dot = (point, radius) => {
    context.beginPath();
    context.arc(...place(point), radius, 0, 2 * Math.PI);
    context.fill();
  };
  context.fillStyle = theme.faint;
  for (const point of seen) dot(point, 2.2);
  context.fillStyle = context.strokeStyle = theme.accent;
  selected.forEach((feature, rank) => {
    const ends = feature.points.map((number) => points[number]);
    if (ends.some((point) => !seen.includes(point))) return;
    context.lineWidth = 2 - rank / 6;
    context.stroke(new Path2D(`M${ends.map(place).join("L")}`));
    for (const point of ends) dot(point, 3.2);
  });
}
