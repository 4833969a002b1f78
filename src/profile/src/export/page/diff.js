// The page of two recordings. Each change is `[before, after, whether it is beyond noise]`.

const { runs, measures } = words;
const BOTH = 2;
Object.assign(state, { side: BOTH, real: 0 });

const sign = (value) => (value > 0 ? '+' : value < 0 ? '−' : '');
const difference = ([before, after]) => after - before;
const tone = (change) => (!change[2] ? 'muted' : difference(change) > 0 ? 'more' : 'less');
const signed = (change, unit) => sign(difference(change)) + amount(Math.abs(difference(change)), unit);

function relative([before, after]) {
  if (before === 0) return after === 0 ? '' : 'new';
  if (after >= 10 * before) return `${exact(after / before)} times`;
  return after === 0 ? 'gone' : sign(after - before) + percent(Math.abs(after - before), before);
}

// `strength` runs from -1, for all gone, to 1, for all new.
function changeColour(strength) {
  if (strength === 0) return isDark() ? '#33373e' : '#e6e3de';
  const depth = Math.sqrt(Math.abs(strength));
  const hue = strength > 0 ? 5 : 212;
  return isDark() ? `hsl(${hue} ${35 + 30 * depth}% ${25 + 20 * depth}%)` : `hsl(${hue} 88% ${91 - 21 * depth}%)`;
}

function nodeColour(node) {
  const [before, after, real] = numbers.calls[state.weight][node];
  return changeColour(real ? (after - before) / Math.max(before, after) : 0);
}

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

const table = new FunctionTable('change', (fn) => [
  element('p', {}, element('b', {}, names[fn])),
  neighbourLists(fn, widths(state.weight, state.side)),
]);

function showTable() {
  const { unit } = measures[state.weight];
  const own = (fn) => numbers.own[state.weight][fn - FIRST_FUNCTION];
  const total = (fn) => numbers.total[state.weight][fn - FIRST_FUNCTION];
  const size = (change) => Math.abs(difference(change));
  const largest = numbers.own[state.weight].reduce((most, change) => Math.max(most, size(change)), 0);
  const side = (title, index) => ({
    id: title,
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
      cell: (fn) => [meter(size(own(fn)) / largest, tone(own(fn))), span(`figure long ${tone(own(fn))}`, signed(own(fn), unit))],
      rank: (fn) => size(own(fn)) + own(fn)[2] * largest,
    },
    {
      id: 'relative',
      title: 'Relative',
      cell: (fn) => [span(tone(own(fn)), own(fn)[2] ? relative(own(fn)) : 'within noise')],
      rank: (fn) => (own(fn)[2] ? size(own(fn)) / Math.max(own(fn)[0], own(fn)[1]) : 0),
    },
    {
      id: 'total',
      title: 'With callees',
      hint: 'The change in the function and all that it calls. Grey is within noise.',
      cell: (fn) => [span(tone(total(fn)), signed(total(fn), unit))],
      rank: (fn) => size(total(fn)),
    },
  ];
  const present = (fn) => (state.real ? own(fn)[2] || total(fn)[2] : total(fn)[0] + total(fn)[1] > 0);
  table.show(present, columns, () => null);
  const real = numbers.own[state.weight].filter((change) => change[2]).length;
  byId('table-hint').textContent = `${real ? exact(real) : 'None'} changed by more than sampling noise.`;
}

const figures = measures.map(({ name, unit }, measure) => {
  const change = words.whole[measure];
  const remark = span(tone(change), change[2] ? relative(change) : `${relative(change)} within noise`);
  return [`Sampled ${name}${words.perSecond ? ' per second' : ''}`, `${amount(change[0], unit)} → ${amount(change[1], unit)}`, remark];
});
showHeading(runs, [...figures, ['Samples', runs.map((run) => exact(run.samples)).join(' → ')]]);

const markMeasure = buttonGroup(byId('weights'), 'weight', measures.map(({ name }, index) => [index, name]));
const sides = element('div', { className: 'button-group', role: 'group', ariaLabel: 'Widths' });
byId('filters').append(sides);
const markSide = buttonGroup(sides, 'side', [
  [0, 'Before', 'Widths from the first recording'],
  [BOTH, 'Both', 'Widths from both together, so that what is new and what is gone both show'],
  [1, 'After', 'Widths from the second recording'],
]);
const markReal = checkbox('Hide noise', 'Show only the changes beyond sampling noise', 'real');
byId('flame-hint').textContent = 'Coloured by the change in each call and all below it. Click to zoom.';

function draw() {
  markMeasure();
  markSide();
  markReal();
  const key = ([strength, label]) => element('li', {}, swatch(changeColour(strength)), label);
  byId('legend').replaceChildren(...[[-0.7, 'less'], [0, 'within noise'], [0.7, 'more']].map(key));
  showMatched(widths(state.weight, state.side));
  flame.show(widths(state.weight, state.side), nodeColour, emphasised(state.search, state.picked));
  showTable();
}

start(draw, { weight: below(measures.length), side: below(3), real: below(2) });
