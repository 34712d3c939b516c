// performance. Its clock starts at the first reading, since the golden image has no time.

const { tag } = load('basics');

let origin;
let wallOrigin;
let entries = [];

function now() {
  const time = native.now();
  if (origin === undefined) [origin, wallOrigin] = [time - 0.001, Date.now()];
  return time - origin;
}

class PerformanceEntry {
  constructor(name, entryType, startTime, duration, detail = null) {
    Object.assign(this, { name: `${name}`, entryType, startTime, duration, detail });
    entries.push(this);
  }

  toJSON() {
    return { ...this };
  }
}
class PerformanceMark extends PerformanceEntry {}
class PerformanceMeasure extends PerformanceEntry {}

function timeOf(mark) {
  if (typeof mark !== 'string') return mark;
  const found = entries.findLast((entry) => entry.entryType === 'mark' && entry.name === mark);
  if (found) return found.startTime;
  throw new DOMException(`The "${mark}" performance mark has not been set`, 'SyntaxError');
}

const matches = (name, type) => (entry) =>
  (name === undefined || entry.name === name) && (type === undefined || entry.entryType === type);
const find = (name, type) =>
  entries.filter(matches(name, type)).sort((a, b) => a.startTime - b.startTime);

function clear(name, type) {
  entries = entries.filter((entry) => !matches(name, type)(entry));
}

const performance = {
  now,
  get timeOrigin() {
    now();
    return wallOrigin;
  },
  mark: (name, { startTime = now(), detail } = {}) =>
    new PerformanceMark(name, 'mark', startTime, 0, detail),
  measure(name, from, to) {
    const options = typeof from === 'object' ? from : { start: from, end: to };
    let [start, end] = [timeOf(options.start), timeOf(options.end)];
    if (options.duration !== undefined) {
      start ??= end - options.duration;
      end ??= start + options.duration;
    }
    start ??= 0;
    return new PerformanceMeasure(name, 'measure', start, (end ?? now()) - start, options.detail);
  },
  getEntries: () => find(),
  getEntriesByName: (name, type) => find(name, type),
  getEntriesByType: (type) => find(undefined, type),
  clearMarks: (name) => clear(name, 'mark'),
  clearMeasures: (name) => clear(name, 'measure'),
};
tag({ prototype: performance }, 'Performance');

return { PerformanceEntry, PerformanceMark, PerformanceMeasure, performance };
