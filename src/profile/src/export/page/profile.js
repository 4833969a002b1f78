// The page of one recording.

const { run, threads } = words;
const samples = numbers.samples;
samples.weights = samples.weights.map((values) => new Float64Array(values));
samples.time = new Float64Array(samples.step);
for (let i = 1; i < samples.time.length; i++) samples.time[i] += samples.time[i - 1];
samples.idle = threads.map((thread) => thread.pid === 0 && thread.tid === 0);
const duration = Math.max(Math.ceil(run.duration / 1000), samples.time.at(-1) ?? 0, 1);

// What can be added up. `column` is its place in `samples.weights`.
const weights = [{ name: 'samples', unit: '', scale: 1, charged: true }, ...run.events]
  .map((weight, column) => ({ ...weight, column }))
  .filter((weight) => weight.charged && (weight.column === 0 || weight.name !== 'samples'));
const counters = weights.slice(1);
const shown = (raw, weight) => amount(raw * weight.scale, weight.unit);

// Figures such as instructions per cycle. `of` takes the raw count in each column.
const metrics = words.metrics.map((metric, index) => {
  const of = (count) => formulas[index]((event) => count(event + 1) * run.events[event].scale);
  const suffix = metric.unit === '%' ? '%' : ` ${metric.unit}`.trimEnd();
  const digits = (value) => (Math.abs(value) < 100 ? value.toFixed(2) : amount(value));
  const text = (count) => (Number.isFinite(of(count)) ? digits(of(count)) + suffix : '–');
  return { ...metric, of, text };
});

// For each column, each node's own and total weight among the samples that pass the filters.
const sumNodes = cached((from, to, thread, cpu) => {
  const { time, node: nodeOf, thread: threadOf, cpu: cpuOf } = samples;
  const passing = new Uint32Array(time.length);
  let count = 0;
  for (let i = 0; i < time.length; i++) {
    if (time[i] < from || time[i] > to) continue;
    if ((thread < 0 || threadOf[i] === thread) && (cpu < 0 || cpuOf[i] === cpu)) passing[count++] = i;
  }
  return samples.weights.map((values) => {
    const own = new Float64Array(tree.size);
    for (let i = 0; i < count; i++) own[nodeOf[passing[i]]] += values[passing[i]];
    const total = own.slice();
    for (let node = tree.size - 1; node > 0; node--) total[tree.parent[node]] += total[node];
    return { own, total };
  });
});

const sumFunctions = cached((byNode, inline) => {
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

const selected = () => sumNodes(state.from, state.to, state.thread, state.cpu);
Object.assign(state, { weight: words.mainWeight, from: 0, to: duration, thread: -1, cpu: -1, inline: 0 });

// The libraries, busiest first. The busiest gets the warm colour, and the kernel always has its own.
const busiest = (() => {
  const sums = libraries.map(() => 0);
  const { own } = sumFunctions(selected(), 0)[state.weight];
  for (let fn = FIRST_FUNCTION; fn < names.length; fn++) sums[libraryOf[fn]] += own[fn];
  return [...sums.keys()].sort((a, b) => sums[b] - sums[a]);
})();
const hues = [];
const spareHues = [26, 203, 158, 345, 88, 48, 182, 228, 305];
for (const library of busiest.filter((it) => libraries[it] !== '[unknown]')) {
  hues[library] = libraries[library] === '[kernel]' ? 262 : spareHues.shift();
  if (libraries[library] !== '[kernel]') spareHues.push(hues[library]);
}

// `variation`, from -1 to 1, sets neighbours apart.
function libraryColour(library, variation = 0, pale = false) {
  const hue = hues[library];
  if (hue === undefined) return isDark() ? '#9a9ea7' : '#dfdcd6';
  // Greens look far stronger than other hues of the same saturation.
  const strength = hue < 60 ? 1 : hue < 190 ? 0.48 : 0.72;
  const [saturation, lightness] = isDark() ? [80 * strength, (hue > 220 ? 6 : 0) + (pale ? 71 : 62)] : [95 * strength, pale ? 83 : 74];
  return `hsl(${hue + 9 * variation} ${saturation}% ${lightness + 2.5 * variation}%)`;
}

function nodeColour(node) {
  const fn = tree.fn[node];
  return libraryColour(libraryOf[fn], ((fn * 0.618) % 1) * 2 - 1, tree.inlined[node]);
}

function place(fn, inlined) {
  const file = words.files[words.sources[fn - FIRST_FUNCTION]];
  const parts = [inlined && 'inlined', libraries[libraryOf[fn]], file].filter(Boolean);
  return element('p', { className: 'muted' }, parts.join(' · '));
}

const flame = new Flame('--box-text', (node) => {
  const rows = weights.map((weight) => {
    const { own, total } = selected()[weight.column];
    const self = span('muted', `self ${shown(own[node], weight)}`);
    return [weight.name, element('b', {}, percent(total[node], total[0])), shown(total[node], weight), self];
  });
  const count = (column) => selected()[column].total[node];
  rows.push(...metrics.map(({ name, text }) => [name, element('b', {}, text(count))]));
  return [element('h3', {}, names[tree.fn[node]]), place(tree.fn[node], tree.inlined[node]), grid(rows)];
});

const table = new FunctionTable('self', (fn) => [
  element('p', {}, element('b', {}, names[fn])),
  place(fn),
  neighbourLists(fn, selected()[state.weight].total),
]);

function tableColumns(sums) {
  const { own, total } = sums[state.weight];
  const whole = total[0];
  const part = table.sortedBy === 'total' ? 'total' : 'self';
  const of = (column, fn) => sums[column][part === 'total' ? 'total' : 'own'][fn];
  const share = (values, tone) => (fn) => [meter(values[fn] / whole, tone), span('figure', percent(values[fn], whole))];
  return [
    {
      id: 'self',
      title: 'Self',
      hint: 'In the function itself',
      cell: share(own),
      rank: (fn) => own[fn] + (0.5 * total[fn]) / (whole || 1),
    },
    {
      id: 'total',
      title: 'Total',
      hint: 'In the function and all that it calls',
      cell: share(total, 'muted'),
      rank: (fn) => total[fn],
    },
    ...weights.map((weight) => ({
      id: weight.column,
      title: weight.name,
      hint: `The function’s ${part}${weight.approximate ? ', approximately' : ''}`,
      cell: (fn) => [span(of(weight.column, fn) ? '' : 'muted', shown(of(weight.column, fn), weight))],
      rank: (fn) => of(weight.column, fn),
    })),
    ...metrics.map((metric, index) => ({
      id: `metric-${index}`,
      title: metric.name,
      hint: `${metric.description}, in the function’s ${part}`,
      cell: (fn) => [metric.text((column) => of(column, fn))],
      rank: (fn) => [metric.of((column) => of(column, fn))].find(Number.isFinite) ?? -1,
    })),
  ];
}

function figures() {
  const losses = [[run.lost, 'lost'], [run.throttled, 'throttled']].filter(([count]) => count > 0);
  const lost = run.lost === null ? 'losses unknown' : losses.map(([count, what]) => `${exact(count)} ${what}`).join(', ');
  const sampled = run.coverage !== null && `${percent(run.coverage, 1)} sampled`;
  const counted = run.events.filter((event) => event.total !== null && event.unit !== 'ns');
  const whole = (column) => selected()[column].total[0];
  return [
    run.duration !== null && ['Duration', time(run.duration), !run.complete && 'incomplete', true],
    run.cpuTime !== null && ['CPU time', time(run.cpuTime), sampled, run.coverage < 0.95],
    ['Samples', exact(run.samples), lost || 'none lost', lost],
    run.cutShort !== null && ['Whole stacks', percent(run.samples - run.cutShort, run.samples)],
    ...counted.map((event) => [event.name, shown(event.total, event)]),
    ...metrics.map(({ name, text }) => [name, text(whole)]),
  ];
}

function threadMenu() {
  const counts = threads.map(() => 0);
  samples.thread.forEach((thread, i) => (counts[thread] += samples.weights[0][i]));
  const menu = element('select', { ariaLabel: 'Thread', onchange: () => update({ thread: Number(menu.value) }) });
  menu.append(element('option', { value: -1 }, `All ${exact(threads.length)} threads`));
  for (const index of [...counts.keys()].sort((a, b) => counts[b] - counts[a])) {
    const { name, tid } = threads[index];
    menu.append(element('option', { value: index }, `${name} (${tid}) · ${percent(counts[index], run.samples)}`));
  }
  menu.hidden = threads.length < 2;
  return menu;
}

showHeading([run], figures());
const period = run.hertz ? 1e6 / run.hertz : duration / Math.max(run.samples, 1);
const timeline = run.timed ? new Timeline(samples, counters.length ? counters : weights, duration, period) : null;
const weightButton = ({ column, name, approximate }) => [column, name, approximate ? 'Approximate' : ''];
const markWeight = buttonGroup(byId('weights'), 'weight', weights.map(weightButton));
const markInline = checkbox('Self for inlined functions', 'Otherwise their callers have it', 'inline');
byId('table-options').hidden = !tree.inlined.includes(1);
const menu = threadMenu();
const cpuChip = element('button', { title: 'Show every CPU', onclick: () => update({ cpu: -1 }) });
byId('filters').append(menu, cpuChip);
byId('table-hint').textContent = 'Click one for its callers and callees.';

function draw() {
  if (state.from >= state.to) Object.assign(state, { from: 0, to: duration });
  const weight = weights.find(({ column }) => column === state.weight);
  const { total } = selected()[state.weight];
  markWeight();
  markInline();
  menu.value = state.thread;
  Object.assign(cpuChip, { hidden: state.cpu < 0, textContent: `CPU ${state.cpu} ×` });
  showMatched(total);
  timeline?.show(weight);

  const about = weight.approximate ? ', approximately placed' : '';
  byId('flame-hint').textContent = `${shown(total[0], weight)} ${weight.unit ? 'of ' : ''}${weight.name}${about}. Click to zoom.`;
  const key = (it) => element('li', { className: 'name' }, swatch(libraryColour(it)), libraries[it]);
  byId('legend').replaceChildren(...busiest.slice(0, 5).map(key));
  flame.show(total, nodeColour, emphasised(state.search, state.picked));

  const sums = sumFunctions(selected(), state.inline);
  const present = (fn) => sums.some((column) => column.total[fn] > 0);
  table.show(present, tableColumns(sums), (fn) => swatch(libraryColour(libraryOf[fn])));
}

start(draw, {
  weight: (value) => weights.some(({ column }) => column === value),
  from: below(run.timed ? duration : 0),
  to: below(run.timed ? duration + 1 : 0),
  thread: below(threads.length),
  cpu: (value) => timeline?.cpus.includes(value),
  inline: below(2),
});
