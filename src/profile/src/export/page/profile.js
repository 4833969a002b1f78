// The page of one recording.

function place(fn, inlined) {
  const file = words.files[words.fileOf[fn - FIRST_FUNCTION]];
  const parts = [inlined && 'inlined', libraries[libraryOf[fn]], file].filter(Boolean);
  return element('p', { className: 'muted' }, parts.join(' · '));
}

// Every counter and metric of the node or function at `index` in `sums`.
function counterGrid(sums, index) {
  const rows = weights.map((weight) => {
    const { own, total } = sums[weight.column];
    const self = span('muted', `self ${shown(own[index], weight)}`);
    return [weight.name, element('b', {}, percent(total[index], total[0])), shown(total[index], weight), self];
  });
  const count = (column) => sums[column].total[index];
  return grid([...rows, ...metrics.map(({ name, of, text }) => [name, element('b', {}, text(of(count)))])]);
}

const functionSums = () => sumFunctions(selected(), state.inline);

const flame = new Flame('--box-text', (node) => [
  element('h3', {}, names[tree.fn[node]]),
  place(tree.fn[node], tree.inlined[node]),
  counterGrid(selected(), node),
]);

function calls(fn) {
  const { own, total } = selected()[state.weight];
  const share = (part, className) => figure(part * chosenWeight().scale, percent(part, total[0]), className);
  return callTrees(fn, { own, total, inline: state.inline === 1 }, {
    titles: ['Self', 'Total'],
    cells: (call) => [share(call.own, 'muted'), share(sumOver(total, call.nodes))],
    rank: (call) => sumOver(total, call.nodes),
  });
}

function tabs() {
  const group = element('div', { className: 'button-group', role: 'group', ariaLabel: 'View' });
  buttonGroup(group, 'tab', [['calls', 'Callers and callees'], ['code', 'Source and assembly']])();
  return group;
}

const table = new FunctionTable((fn) => [
  element('p', {}, element('b', {}, names[fn])),
  place(fn),
  element('div', { className: 'counters' }, counterGrid(functionSums(), fn)),
  tabs(),
  state.tab === 'code' ? listingView(fn) : calls(fn),
]);

function tableColumns(sums) {
  const { own, total } = sums[state.weight];
  const whole = total[0];
  const part = state.sort === 'total' ? 'total' : 'self';
  const of = (column, fn) => sums[column][part === 'total' ? 'total' : 'own'][fn];
  const share = (values, tone) => (fn) => [
    meter(values[fn] / whole, tone),
    figure(values[fn] * chosenWeight().scale, percent(values[fn], whole), 'figure'),
  ];
  return [
    {
      id: 'self',
      title: 'Self',
      hint: 'In the function itself',
      essential: true,
      cell: share(own),
      rank: (fn) => own[fn] + (0.5 * total[fn]) / (whole || 1),
    },
    {
      id: 'total',
      title: 'Total',
      hint: 'In the function and all that it calls',
      essential: true,
      cell: share(total, 'muted'),
      rank: (fn) => total[fn] + (0.5 * own[fn]) / (whole || 1),
    },
    ...weights.map((weight) => ({
      id: String(weight.column),
      title: weight.name,
      hint: `The function’s ${part}${weight.approximate ? ', approximately' : ''}`,
      cell(fn) {
        const raw = of(weight.column, fn);
        return [figure(raw * weight.scale, shown(raw, weight), raw ? '' : 'muted')];
      },
      rank: (fn) => of(weight.column, fn),
    })),
    ...metrics.map((metric, index) => {
      const value = (fn) => metric.of((column) => of(column, fn));
      return {
        id: `metric-${index}`,
        title: metric.name,
        hint: `${metric.description}, in the function’s ${part}`,
        cell: (fn) => [figure(value(fn), metric.text(value(fn)))],
        rank: (fn) => (Number.isFinite(value(fn)) ? value(fn) : -1),
      };
    }),
  ];
}

// The run's figures or, under a filter, those of the selection beside them.
function figures() {
  const sum = (column) => selected()[column].total[0];
  const { from, to } = selectedRange();
  const isRange = from > 0 || to < extent.to || run.selected?.to < run.duration;
  // Parked threads are left out from the start, and have next to nothing of these figures.
  const isPart = isRange || state.cpu >= 0 || !['all', 'active'].includes(state.threads) || run.selected !== null;
  const losses = [[run.lost, 'lost'], [run.throttled, 'throttled']].filter(([count]) => count > 0);
  const lost = run.lost === null ? 'losses unknown' : losses.map(([count, what]) => `${exact(count)} ${what}`).join(', ');
  const sampled = run.coverage !== null && `${percent(run.coverage, 1)} sampled`;
  const wholeRun = isPart && 'whole run';
  const ofWhole = (column, event) => [shown(sum(column), event), `of ${shown(event.total, event)}`];

  const duration = isRange ? [time(to - from), `of ${time(run.duration)}`] : [time(run.duration), !run.complete && 'incomplete', true];
  const isClock = run.events[0]?.unit === 'ns' && run.events[0].charged;
  const cpuTime = isPart && isClock
    ? [shown(sum(1), run.events[0]), `sampled, of ${time(run.cpuTime)}`]
    : [time(run.cpuTime), wholeRun || sampled, !isPart && run.coverage < 0.95];
  const sampleCount = isPart
    ? [exact(sum(0)), `of ${exact(run.samples)}${lost && `; ${lost} in the run`}`, lost]
    : [exact(run.samples), lost || 'none lost', lost];
  const cutShort = weightUnder(Uint8Array.of(0, 1), selected()[0].total);
  const counted = run.events.map((event, index) => {
    if (event.total === null || event.unit === 'ns') return null;
    return [event.name, ...(isPart && event.charged ? ofWhole(index + 1, event) : [shown(event.total, event), wholeRun])];
  });
  const states = timeByState(0).map((part, it) => [STATES[it].name.replace(/^./, (first) => first.toUpperCase()), percent(part, sum(words.waits.wall)), part > 0 && time(part)]);
  return [
    run.duration !== null && ['Duration', ...duration],
    run.cpuTime !== null && ['CPU time', ...cpuTime],
    ...states,
    ['Samples', ...sampleCount],
    run.cutShort !== null && ['Whole stacks', percent(sum(0) - cutShort, sum(0))],
    ...counted,
    ...metrics.map(({ name, of, text }) => [name, text(of(sum))]),
  ];
}

showHeading([run]);
const timeline = run.timed ? new Timeline() : null;
const weightButton = ({ column, name, approximate }) => [column, name, approximate ? 'Approximate' : ''];
const markWeight = buttonGroup(byId('weights'), 'weight', weights.map(weightButton));
const markInline = checkbox(byId('table-options'), 'inline', 'Set inlined functions apart', 'Otherwise their self goes to the function that they are in');
const showMenus = filterMenus();
const hasInlined = tree.inlined.includes(1);

function draw() {
  const weight = chosenWeight();
  const { total } = selected()[state.weight];
  showFigures(figures());
  markWeight();
  markInline(hasInlined);
  showMenus();
  showSearch(total);
  timeline?.show();

  const about = weight.approximate ? ', approximately placed' : '';
  const parked = state.threads === 'active' && isWallTime(weight) ? ', without the threads that slept throughout' : '';
  byId('flame-hint').textContent = `${shown(total[0], weight)} ${weight.unit ? 'of ' : ''}${weight.name}${about}${parked}. Click to zoom.`;
  const { legend, ...colours } = flameColours();
  showLegend(byId('legend'), legend);
  flame.show(total, { ...colours, matters: (node) => numbers.nodes.own[node] && !tree.inlined[node] });

  const sums = functionSums();
  const present = (fn) => sums.some((column) => column.total[fn] > 0);
  byId('table-hint').textContent = `Counters are of ${state.sort === 'total' ? 'total' : 'self'}. Click a row for its callers, callees and code.`;
  table.show(present, tableColumns(sums), (fn) => swatch(libraryColour(libraryOf[fn])));
  scrollListing();
}

const isTime = (value) => run.timed && value >= 0;
start(draw, { weight: words.mainWeight, sort: 'self', threads: threadGroups.has('active') ? 'active' : 'all' }, {
  weight: (value) => weights.some(({ column }) => column === value),
  sort: (id) => ['self', 'total', ...weights.map(({ column }) => `${column}`), ...metrics.map((_, index) => `metric-${index}`)].includes(id),
  from: isTime,
  to: isTime,
  start: isTime,
  end: isTime,
  threads: (key) => key === 'all' || threadGroups.has(key),
  cpu: (value) => cpus.includes(value),
  inline: below(2),
  tab: (tab) => tab === 'code',
  line: below(Infinity),
  lanes: below(Infinity),
  parked: below(Infinity),
  wait: (sample) => below(samples.time.length)(sample) && isWait(sample),
});
