// A recording's samples, and their sums under the reader's filters. The rules are those of
// `analysis/filter.rs` and `analysis/rollup.rs`. Times are in nanoseconds.

const { run, threads } = words;
const [RUNNING, PREEMPTED, BLOCKED] = [0, 1, 2];

const samples = (() => {
  const { tick, step, weights, ...rest } = numbers.samples;
  let sum = 0;
  const time = Float64Array.from(step, (ticks) => (sum += ticks * tick));
  return { ...rest, time, weights: weights.map((values) => new Float64Array(values)) };
})();

/** @param {number} sample */
const isWait = (sample) => words.waits !== null && samples.state[sample] !== RUNNING;
/** @param {number} sample */
const waitLength = (sample) => (words.waits && isWait(sample) ? samples.weights[words.waits.wall][sample] : 0);

/** The part of the run that the page has. */
const extent = {
  from: run.selected?.from ?? 0,
  to: Math.max(run.selected?.to ?? run.duration ?? 0, (samples.time.at(-1) ?? run.selected?.from ?? 0) + 1000),
};

/**
 * Seconds from the address, as the part of `extent` that they cover.
 * @param {number} from
 * @param {number} to
 */
function within(from, to) {
  const range = { from: Math.max(extent.from, Math.round(from * 1e9)), to: Math.min(extent.to, Math.round(to * 1e9)) };
  return range.from < range.to ? range : extent;
}

const selectedRange = () => within(state.from, state.to);

/** @type {Weight[]} What can be added up. */
const weights = [{ name: 'samples', unit: '', scale: 1, charged: true }, ...run.events]
  .map((weight, column) => ({ ...weight, column }))
  .filter((weight) => weight.charged && (weight.column === 0 || weight.name !== 'samples'));

const chosenWeight = () => weights.find(({ column }) => column === state.weight) ?? weights[0];
/** @param {Weight} weight */
const isWallTime = (weight) => Object.values(words.waits ?? {}).includes(weight.column);

/**
 * @param {number} raw
 * @param {Counter} counter
 */
const shown = (raw, counter) => amount(raw * counter.scale, counter.unit);

/** Figures such as instructions per cycle. `count` gives the raw count in a column. */
const metrics = words.metrics.map((metric, index) => {
  const of = (/** @type {(column: number) => number} */ count) =>
    formulas[index]((event) => count(event + 1) * run.events[event].scale);
  const suffix = metric.unit === '%' ? '%' : ` ${metric.unit}`.trimEnd();
  const text = (/** @type {number} */ value) =>
    Number.isFinite(value) ? (Math.abs(value) < 100 ? value.toFixed(2) : amount(value)) + suffix : '–';
  return { ...metric, of, text };
});

/**
 * Calls `visit` with each sample that passes, and its weight in a column. A wait is cut to the range.
 * @param {{from: number, to: number, threads: string, cpu: number}} filter As in `state`.
 * @param {(sample: number, cut: (weight: number) => number) => void} visit
 */
function eachSelected(filter, visit) {
  const { from, to } = within(filter.from, filter.to);
  const passes = threadFlags(filter.threads);
  const { time, thread, cpu } = samples;
  const whole = (/** @type {number} */ weight) => weight;
  for (let i = 0; i < time.length && time[i] < to; i++) {
    if (!passes[thread[i]] || (filter.cpu >= 0 && cpu[i] !== filter.cpu)) continue;
    const length = waitLength(i);
    const inside = Math.min(time[i] + length, to) - Math.max(time[i], from);
    if (time[i] >= from && inside === length) visit(i, whole);
    else if (inside > 0) visit(i, (weight) => (weight === length ? inside : Math.floor((weight * inside) / length)));
  }
}

/**
 * For each column, the selected weight in each of `groups` groups.
 * @param {ArrayLike<number>} groupOf Each sample's group.
 * @param {number} groups
 */
function sumSelected(groupOf, groups, filter = state) {
  const sums = samples.weights.map(() => new Float64Array(groups));
  eachSelected(filter, (sample, cut) => {
    for (let column = 0; column < sums.length; column++) sums[column][groupOf[sample]] += cut(samples.weights[column][sample]);
  });
  return sums;
}

/** A value that changes whenever the selection does. */
const selectionKey = () => JSON.stringify([state.from, state.to, state.threads, state.cpu]);

const sumNodes = cached((/** @type {string} */ key) => {
  const columns = sumSelected(samples.node, tree.size).map((own) => {
    const total = own.slice();
    for (let node = tree.size - 1; node > 0; node--) total[tree.parent[node]] += total[node];
    return { own, total };
  });
  return { key, columns };
});

/** For each column, each node's own and total weight in the selection. */
const selected = () => sumNodes(selectionKey()).columns;

/** The same for each function. */
const sumFunctions = cached((/** @type {ReturnType<typeof selected>} */ byNode, /** @type {number} */ inline) => {
  const owner = inline ? tree.fn : tree.host;
  return byNode.map((nodes) => {
    const own = new Float64Array(names.length);
    const total = new Float64Array(names.length);
    for (let node = 0; node < tree.size; node++) {
      own[owner[node]] += nodes.own[node];
      if (tree.outermost[node]) total[tree.fn[node]] += nodes.total[node];
    }
    return { own, total };
  });
});
