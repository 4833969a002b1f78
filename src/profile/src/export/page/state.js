// What the reader has chosen. All of it is kept in the address, so that a view can be shared, and
// each change is an entry in the browser's history.

const state = {
  weight: 0,
  search: '',
  // The flame graph's top node, and whether its outer levels are shown.
  zoom: 0,
  unfold: 0,
  // The table's order and length, its open row, and what is open inside that row.
  sort: '',
  rows: 15,
  picked: 0,
  tab: 'calls',
  paths: '',
  line: -1,
  // The seconds that are selected, and those that the timeline shows.
  from: 0,
  to: Infinity,
  start: 0,
  end: Infinity,
  threads: '',
  cpu: -1,
  inline: 0,
  // How many thread lanes are shown, of those that ran and of the parked, and the wait that is open.
  lanes: 10,
  parked: 0,
  wait: -1,
  // A diff's widths, and whether it hides noise.
  side: 0,
  real: 0,
};

/** What goes with one row of the table. */
const NOTHING_OPEN = { paths: '', line: -1 };

/** @typedef {typeof state} State */
/** @typedef {{[Key in keyof State]?: (value: State[Key]) => boolean}} Checks */

/** @type {State} */
let initialState;
let render = () => {};
let frameRequest = 0;
/** @type {unknown} */
let lastGesture;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let addressTimer;

function redraw() {
  frameRequest ||= requestAnimationFrame(() => {
    frameRequest = 0;
    render();
  });
}

/**
 * Changes the view. Successive changes with the same `gesture`, such as one drag, are one step for Back.
 * @param {Partial<State>} changes
 * @param {unknown} [gesture]
 */
function update(changes, gesture) {
  const continues = gesture !== undefined && gesture === lastGesture;
  if (!continues) endGesture();
  const before = addressOfState();
  Object.assign(state, changes);
  redraw();
  if (addressOfState() === before) return;
  lastGesture = gesture;
  // Browsers limit how often a page may change its address.
  if (continues) addressTimer ??= setTimeout(replaceAddress, 150);
  else history.pushState(null, '', addressOfState());
}

function endGesture() {
  if (addressTimer !== undefined) replaceAddress();
  lastGesture = undefined;
}

function replaceAddress() {
  clearTimeout(addressTimer);
  addressTimer = undefined;
  history.replaceState(null, '', addressOfState());
}

function addressOfState() {
  const chosen = Object.entries(state).filter(([key, value]) => value !== Reflect.get(initialState, key));
  return `#${new URLSearchParams(chosen.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {Checks} checks */
function readAddress(checks) {
  clearTimeout(addressTimer);
  addressTimer = lastGesture = undefined;
  Object.assign(state, initialState);
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    const value = typeof Reflect.get(state, key) === 'number' ? Number(text) : text;
    if (Object.hasOwn(checks, key) && Reflect.get(checks, key)(value)) Reflect.set(state, key, value);
  }
  if (state.from >= state.to) Object.assign(state, { from: 0, to: Infinity });
  if (state.start >= state.end) Object.assign(state, { start: 0, end: Infinity });
}

/** @param {number} limit */
const below = (limit) => (/** @type {number} */ value) => Number.isInteger(value) && value >= 0 && value < limit;

/**
 * Draws the view that the address names, now and whenever that changes.
 * @param {() => void} draw
 * @param {Partial<State>} defaults
 * @param {Checks} ownChecks The values that an address may give, since anyone can edit one.
 */
function start(draw, defaults, ownChecks) {
  initialState = { ...state, ...defaults };
  /** @type {Checks} */
  const checks = {
    search: () => true,
    paths: () => true,
    zoom: below(tree.size),
    unfold: below(2),
    rows: below(Infinity),
    picked: (fn) => below(names.length)(fn) && fn >= FIRST_FUNCTION,
    ...ownChecks,
  };
  readAddress(checks);
  addEventListener('hashchange', () => {
    readAddress(checks);
    hideTip();
    redraw();
  });
  addEventListener('resize', redraw);
  render = draw;
  render();
  document.body.dataset.ready = 'true';
}

/**
 * Calls `compute` again only when its arguments change.
 * @template {unknown[]} Args
 * @template Result
 * @param {(...args: Args) => Result} compute
 * @returns {(...args: Args) => Result}
 */
function cached(compute) {
  /** @type {{args: Args, result: Result} | undefined} */
  let last;
  return (...args) => {
    if (!last || args.some((arg, i) => arg !== last?.args[i])) last = { args, result: compute(...args) };
    return last.result;
  };
}
