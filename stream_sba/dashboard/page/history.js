// The last seconds of one stream. Nothing here grows with its length.

export const BANDS = 64;

export class History {
  times = [];
  columns = []; // for each time, a spectrum or the channels' values
  odds = []; // [time, [[label, probability], ...]]
  segments = []; // [start, end, label]
  current = null;
  before = null; // the label before that, whose segment may not be final yet
  points = null;
  selected = [];
  now = 0;

  constructor(span) {
    this.span = span;
  }

  add(news) {
    if (news.about) {
      this.about = news.about;
      this.numbers = new Map(news.about.labels.map((label, i) => [label, i]));
      this.odds = [];
    }
    const bytes = news.spectra && Uint8Array.from(atob(news.spectra), (letter) => letter.charCodeAt(0));
    news.times?.forEach((time, i) => {
      this.times.push(time);
      this.columns.push(bytes ? bytes.slice(i * BANDS, (i + 1) * BANDS) : news.lines.map((line) => line[i]));
    });
    this.odds.push(...(news.odds ?? []));
    this.segments.push(...(news.segments ?? []));
    if ("current" in news) this.before = this.current;
    for (const key of ["current", "points", "selected"]) if (key in news) this[key] = news[key];
    this.now = this.times.at(-1) ?? 0;
    const old = (list, timeOf) => list.findLastIndex((item) => timeOf(item) < this.now - this.span) + 1;
    this.columns.splice(0, this.times.splice(0, old(this.times, (time) => time)).length);
    this.odds.splice(0, old(this.odds, ([time]) => time));
    this.segments.splice(0, old(this.segments, ([, end]) => end));
  }

  /** The number of a label, or -1 for none and for silence. */
  number(label) {
    return label === "sil" ? -1 : (this.numbers.get(label) ?? -1);
  }
}
