// The page of two recordings. Each change is `[before, after, whether it is beyond noise]`.

const { runs, measures } = words;
const BOTH = 2;

const sign = (value) => (value > 0 ? '+' : value < 0 ? '−' : '');
const difference = ([before, after]) => after - before;
const tone = (change) => (!change[2] ? 'muted' : difference(change) > 0 ? 'more' : 'less');
const signed = (change, unit) => sign(difference(change)) + amount(Math.abs(difference(change)), unit);

function relative([before, after]) {
  if (before === 0) return after === 0 ? '' : 'new';
  if (after >= 10 * before) return `${exact(after / before)} times`;
  return after === 0 ? 'gone' : sign(after - before) + percent(Math.abs(after - before), before);
}

// `strength` runs from -1 to 1. A box that only passes a change on gets a tint.
const TINT = 0.01;
function changeColour(strength) {
  if (strength === 0) return isDark() ? '#33373e' : '#e6e3de';
  const hue = strength > 0 ? 5 : 212;
  if (Math.abs(strength) === TINT) return isDark() ? `hsl(${hue} 16% 27%)` : `hsl(${hue} 52% 91%)`;
  const depth = Math.sqrt(Math.abs(strength));
  return isDark() ? `hsl(${hue} ${52 + 22 * depth}% ${34 + 12 * depth}%)` : `hsl(${hue} 92% ${79 - 15 * depth}%)`;
}

// For each node: its strength for `changeColour`, and whether it or any below it is beyond noise.
const verdicts = cached((measure) => {
  const changes = numbers.calls[measure];
  // The part of each node's change that none of its significant callees explains.
  const rest = Float64Array.from(changes, difference);
  const own = rest.slice();
  for (let node = 1; node < tree.size; node++) {
    own[tree.parent[node]] -= difference(changes[node]);
    if (changes[node][2]) rest[tree.parent[node]] -= difference(changes[node]);
  }
  const arising = rest.map((part, node) => {
    if (changes[node][2] && Math.abs(part) > Math.abs(difference(changes[node])) / 2) return part;
    // A function that changed has its colour wherever it did, however many callers share that.
    const whole = numbers.own[measure][tree.fn[node] - FIRST_FUNCTION];
    return whole?.[2] && own[node] * difference(whole) > 0 ? own[node] : 0;
  });
  const largest = arising.reduce((most, part) => Math.max(most, Math.abs(part)), 0);
  const strength = arising.map((part, node) => {
    if (part) return Math.sign(part) * Math.max(Math.abs(part) / largest, 2 * TINT);
    return changes[node][2] ? Math.sign(difference(changes[node])) * TINT : 0;
  });
  const leadsToChange = Uint8Array.from(strength, (it) => it !== 0);
  for (let node = tree.size - 1; node > 0; node--) leadsToChange[tree.parent[node]] |= leadsToChange[node];
  return { strength, leadsToChange };
});

const sideOf = (measure, side) => numbers.calls[measure].map((change) => change[side]);
const widths = cached((measure, side) => {
  return numbers.calls[measure].map((change) => (side === BOTH ? change[0] + change[1] : change[side]));
});

function changeGrid(changeOf) {
  const row = ({ name, unit }, measure) => {
    const change = changeOf(measure);
    const verdict = span(tone(change), change[2] ? relative(change) : 'within noise');
    return [name, `${amount(change[0], unit)} → ${amount(change[1], unit)}`, span(tone(change), signed(change, unit)), verdict];
  };
  return grid(measures.map(row));
}

const flame = new Flame('--text', (node) => [
  element('h3', {}, names[tree.fn[node]]),
  element('p', { className: 'muted' }, libraries[libraryOf[tree.fn[node]]]),
  changeGrid((measure) => numbers.calls[measure][node]),
]);

const table = new FunctionTable((fn) => {
  const { unit } = measures[state.weight];
  const sides = [0, 1].map((side) => sideOf(state.weight, side));
  const change = (call) => sides.map((total) => sumOver(total, call.nodes));
  return [
    element('p', {}, element('b', {}, names[fn])),
    element('p', { className: 'muted' }, libraries[libraryOf[fn]]),
    element('div', { className: 'counters' }, changeGrid((measure) => numbers.own[measure][fn - FIRST_FUNCTION])),
    callTrees(fn, { total: widths(state.weight, BOTH), inline: true }, {
      titles: ['Before', 'After'],
      cells: (call) => change(call).map((it) => figure(it, amount(it, unit))),
      rank: (call) => Math.abs(difference(change(call))),
    }),
  ];
});

function showTable() {
  const { unit } = measures[state.weight];
  const own = (fn) => numbers.own[state.weight][fn - FIRST_FUNCTION];
  const total = (fn) => numbers.total[state.weight][fn - FIRST_FUNCTION];
  const size = (change) => Math.abs(difference(change));
  const [largest, largestTotal] = [numbers.own, numbers.total].map((changes) =>
    changes[state.weight].reduce((most, change) => Math.max(most, size(change)), 0),
  );
  const side = (title, index) => ({
    id: title.toLowerCase(),
    title,
    hint: 'In the function itself',
    cell: (fn) => [amount(own(fn)[index], unit)],
    rank: (fn) => own(fn)[index],
  });
  const columns = [
    side('Before', 0),
    side('After', 1),
    {
      id: 'change',
      title: 'Change',
      hint: 'In the function itself. Changes beyond noise come first.',
      essential: true,
      cell: (fn) => [meter(size(own(fn)) / largest, tone(own(fn))), span(`figure long ${tone(own(fn))}`, signed(own(fn), unit))],
      rank: (fn) => size(own(fn)) + own(fn)[2] * largest,
    },
    {
      id: 'relative',
      title: 'Relative',
      essential: true,
      cell: (fn) => [span(tone(own(fn)), own(fn)[2] ? relative(own(fn)) : 'within noise')],
      rank: (fn) => (own(fn)[2] ? size(own(fn)) / Math.max(own(fn)[0], own(fn)[1]) : 0),
    },
    {
      id: 'total',
      title: 'With callees',
      hint: 'The change in the function and all that it calls. Grey is within noise.',
      cell: (fn) => [span(tone(total(fn)), signed(total(fn), unit))],
      rank: (fn) => size(total(fn)) + total(fn)[2] * largestTotal,
    },
  ];
  const judged = state.sort === 'total' ? total : own;
  const present = (fn) => (state.real ? judged(fn)[2] : total(fn)[0] + total(fn)[1] > 0);
  table.show(present, columns, () => null);
  const real = numbers.own[state.weight].filter((change) => change[2]).length;
  byId('table-hint').textContent = `${real ? exact(real) : 'None'} changed by more than sampling noise.`;
}

const figures = measures.map(({ name, unit }, measure) => {
  const change = words.whole[measure];
  const remark = span(tone(change), change[2] ? relative(change) : `${relative(change)} within noise`);
  return [`Sampled ${name}${words.perSecond ? ' per second' : ''}`, `${amount(change[0], unit)} → ${amount(change[1], unit)}`, remark];
});
showHeading(runs);
showFigures([...figures, ['Samples', runs.map((run) => exact(run.samples)).join(' → ')]]);

const markMeasure = buttonGroup(byId('weights'), 'weight', measures.map(({ name }, index) => [index, name]));
const sides = element('div', { className: 'button-group', role: 'group', ariaLabel: 'Widths' });
byId('filters').append(sides);
const markSide = buttonGroup(sides, 'side', [
  [0, 'Before', 'Widths from the first recording'],
  [BOTH, 'Both', 'Widths from both together, so that what is new and what is gone both show'],
  [1, 'After', 'Widths from the second recording'],
]);
const markReal = checkbox(byId('filters'), 'real', 'Hide noise', 'Show only the changes beyond sampling noise');
byId('flame-hint').textContent = 'Strong where a change arises, and faint in its callers. Click to zoom.';

function draw() {
  markMeasure();
  markSide();
  markReal();
  const legend = [[-0.7, 'less'], [0, 'within noise'], [TINT, 'more in callees'], [0.7, 'more']];
  showLegend(byId('legend'), legend.map(([strength, label]) => [changeColour(strength), label]));
  showSearch(widths(state.weight, state.side));
  const { strength, leadsToChange } = verdicts(state.weight);
  flame.show(widths(state.weight, state.side), {
    colour: (node) => changeColour(strength[node]),
    matters: (node) => Math.abs(strength[node]) > TINT,
    isHidden: (node) => state.real && !leadsToChange[node],
  });
  showTable();
}

start(draw, { weight: words.mainWeight, side: BOTH, sort: 'change' }, {
  weight: below(measures.length),
  sort: (id) => ['before', 'after', 'change', 'relative', 'total'].includes(id),
  side: below(3),
  real: below(2),
});
