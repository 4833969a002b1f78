// A lane for each thread of a `--wall` recording, coloured by its state.

const LANE_HEIGHT = 20;
const MORE_LANES = 50;
/** The recorder merges short waits within so many nanoseconds. */
const MERGE_WINDOW = 100e6;

/**
 * @typedef {object} Lane
 * @property {Group} group
 * @property {boolean} parked
 * @property {number[]} waits Its samples that are waits, in order of time.
 * @property {number[]} runs Its other samples.
 * @property {number} from When the thread began, or the recording did.
 * @property {number} to
 * @property {number} busy Its time that was not blocked.
 * @property {boolean} isWhole Whether it ran whenever it did not wait. An export's filter can leave holes.
 */

/** @param {number} sample */
const wallTime = (sample) => samples.weights[words.waits?.wall ?? 0][sample];

/** When each wait that stands for several ends. Its length is spread over that time. */
const mergedEnds = (() => {
  /** @type {Map<number, number>} */
  const ends = new Map();
  /** @type {Map<number, number>} */
  const lastOfThread = new Map();
  /** @type {Map<string, number>} */
  const nextAlike = new Map();
  for (let sample = samples.count.length - 1; sample >= 0; sample--) {
    const [time, thread] = [samples.time[sample], samples.thread[sample]];
    lastOfThread.set(thread, Math.max(lastOfThread.get(thread) ?? 0, time + waitLength(sample)));
    if (!isWait(sample) || samples.count[sample] < 2) continue;
    const key = `${thread} ${samples.node[sample]}`;
    const end = Math.min(time + MERGE_WINDOW, nextAlike.get(key) ?? lastOfThread.get(thread) ?? 0);
    ends.set(sample, Math.max(end, time + waitLength(sample)));
    nextAlike.set(key, time);
  }
  return ends;
})();

/** @param {number} wait */
const endOfWait = (wait) => mergedEnds.get(wait) ?? samples.time[wait] + waitLength(wait);

/** @returns {Lane[]} The busiest first. */
function threadLanes() {
  /** @type {Lane[]} */
  const laneOf = [];
  const lanes = singleThreads.map((group) => {
    const parked = group.members.every((index) => threads[index].parked);
    /** @type {Lane} */
    const lane = { group, parked, waits: [], runs: [], from: Infinity, to: 0, busy: 0, isWhole: true };
    group.members.forEach((index) => (laneOf[index] = lane));
    return lane;
  });
  samples.time.forEach((time, sample) => {
    const lane = laneOf[samples.thread[sample]];
    (isWait(sample) ? lane.waits : lane.runs).push(sample);
    // A sample stands for the running time before it, and a wait for the time after it.
    lane.from = Math.min(lane.from, isWait(sample) ? time : Math.max(time - wallTime(sample), 0));
    lane.to = Math.max(lane.to, time + waitLength(sample));
    if (samples.state[sample] !== BLOCKED) lane.busy += wallTime(sample);
  });
  for (const lane of lanes) {
    const known = [...lane.waits, ...lane.runs].reduce((sum, sample) => sum + wallTime(sample), 0);
    const paused = stretches.filter(({ cpu }) => cpu < 0).map((it) => Math.min(it.to, lane.to) - Math.max(it.from, lane.from));
    lane.isWhole = paused.reduce((sum, time) => sum + Math.max(time, 0), known) >= 0.97 * (lane.to - lane.from);
  }
  return lanes.sort((a, b) => b.busy - a.busy);
}

/**
 * For each of `STATES`, the share of each pixel's time that `lane` spent in it.
 * @param {Lane} lane
 */
function laneColumns(lane) {
  const count = Math.ceil(axis.width);
  const columns = STATES.map(() => new Float32Array(count));
  const add = (/** @type {Float32Array} */ column, /** @type {number} */ from, /** @type {number} */ to, share = 1) => {
    const [left, right] = [axis.xOf(from) - axis.gutter, axis.xOf(to) - axis.gutter];
    for (let x = Math.floor(left); x < right; x++) column[x] += share * (Math.min(right, x + 1) - Math.max(left, x));
  };
  for (const wait of lane.waits) {
    const [from, to] = [samples.time[wait], endOfWait(wait)];
    add(columns[samples.state[wait]], from, to, wallTime(wait) / (to - from));
  }
  if (lane.isWhole) add(columns[RUNNING], lane.from, lane.to);
  else for (const sample of lane.runs) add(columns[RUNNING], samples.time[sample] - wallTime(sample), samples.time[sample]);
  for (let x = 0; x < count; x++) {
    // Merged waits are spread evenly, so they can overlap others.
    const waiting = columns[PREEMPTED][x] + columns[BLOCKED][x];
    if (waiting > 1) [PREEMPTED, BLOCKED].forEach((it) => (columns[it][x] /= waiting));
    const running = lane.isWhole ? columns[RUNNING][x] - waiting : Math.min(columns[RUNNING][x], 1 - waiting);
    columns[RUNNING][x] = Math.max(running, 0);
  }
  return columns;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Lane} lane
 */
function paintLane(canvas, lane) {
  const context = prepare(canvas, LANE_HEIGHT);
  const columns = laneColumns(lane);
  const filled = new Float32Array(columns[0].length);
  columns.forEach((column, threadState) => {
    context.fillStyle = laneColour(threadState);
    column.forEach((share, x) => {
      filled[x] += share;
      if (share > 0) context.fillRect(x, (1 - filled[x]) * LANE_HEIGHT, 1, share * LANE_HEIGHT);
    });
  });
  context.translate(-axis.gutter, 0);
  const spanOf = (/** @type {number} */ wait) => [axis.xOf(samples.time[wait]), axis.xOf(endOfWait(wait))];
  // A line parts two long waits that had too little running between them to see.
  context.fillStyle = cssValue('--card');
  let previous = -Infinity;
  for (const [left, right] of lane.waits.filter((wait) => !mergedEnds.has(wait)).map(spanOf)) {
    if (right - left > 12 && left > axis.gutter && left - previous < 1) context.fillRect(Math.round(left), 0, 1, LANE_HEIGHT);
    previous = right;
  }
  for (const { from, to } of stretches.filter(({ cpu }) => cpu < 0)) {
    context.clearRect(axis.xOf(from), 0, axis.xOf(to) - axis.xOf(from), LANE_HEIGHT);
  }
  paintStretches(context, stretches.filter(({ cpu }) => cpu < 0), 0, LANE_HEIGHT);
  if (lane.waits.includes(state.wait)) {
    const [left, right] = spanOf(state.wait);
    context.strokeStyle = cssValue('--text');
    context.lineWidth = 2;
    if (right > left) context.strokeRect(left + 1, 1, Math.max(right - left - 2, 1), LANE_HEIGHT - 2);
  }
}

/**
 * The wait that has most of the time under the pointer, if any has some.
 * @param {Lane} lane
 * @param {PointerEvent} event
 */
function waitAt(lane, event) {
  const reach = isTouch(event) ? 8 : 1.5;
  const [from, to] = [-reach, reach].map((offset) => axis.timeAt(axis.xOfPointer(event) + offset));
  const overlap = (/** @type {number} */ wait) => {
    const [start, end] = [samples.time[wait], endOfWait(wait)];
    return wait < 0 ? 0 : ((Math.min(to, end) - Math.max(from, start)) * wallTime(wait)) / (end - start);
  };
  return lane.waits.reduce((best, wait) => (overlap(wait) > overlap(best) ? wait : best), -1);
}

class ThreadLanes {
  lanes = threadLanes();
  /** @type {Map<Lane, {row: HTMLElement, name: HTMLElement, shares: HTMLElement, paint: (...key: unknown[]) => void}>} */
  rows = new Map();
  /** @type {WeakMap<EventTarget, Lane>} */
  laneOfCanvas = new WeakMap();
  sumThreads = cached((/** @type {number} */ from, /** @type {number} */ to) =>
    sumSelected(samples.thread, threads.length, { ...state, from, to, threads: 'all', cpu: -1 }),
  );

  constructor() {
    byId('lanes-more').onclick = () => update({ lanes: state.lanes + MORE_LANES });
    byId('parked-toggle').onclick = () => update({ parked: state.parked ? 0 : MORE_LANES });
    byId('parked-more').onclick = () => update({ parked: state.parked + MORE_LANES });
    byId('thread-lanes').hidden = false;
  }

  show() {
    const [active, parked] = [false, true].map((it) => this.lanes.filter((lane) => lane.parked === it));
    this.showList('lanes', active, state.lanes, true);
    this.showList('parked', parked, state.parked, state.parked > 0);
    const toggle = byId('parked-toggle');
    Object.assign(toggle, { hidden: parked.length === 0, textContent: `${plural(parked.length, 'thread')} slept throughout` });
    toggle.setAttribute('aria-expanded', String(state.parked > 0));
    showLegend(byId('lanes-legend'), STATES.map(({ name }, it) => [laneColour(it), name]));
    showWait();
  }

  /**
   * @param {string} id
   * @param {Lane[]} lanes
   * @param {number} limit
   * @param {boolean} offersMore
   */
  showList(id, lanes, limit, offersMore) {
    // The threads that the menu chose are added to the busiest, so that any thread's lane can be had.
    const isChosen = (/** @type {Lane} */ lane) => lane.group.members.some((index) => threadFlags(state.threads)[index]);
    const first = new Set([...lanes.filter(isChosen).slice(0, limit), ...lanes.slice(0, limit)]);
    const listed = lanes.filter((lane) => first.has(lane) || lane.group.key === state.threads);
    const rows = listed.map((lane) => this.rowOf(lane));
    const list = byId(id);
    if (rows.length !== list.children.length || rows.some(({ row }, i) => row !== list.children[i])) {
      refill(list, ...rows.map(({ row }) => row));
    }
    rows.forEach(({ row, name, shares, paint }, i) => {
      row.classList.toggle('unchosen', !isChosen(listed[i]));
      name.setAttribute('aria-pressed', String(state.threads === listed[i].group.key));
      shares.replaceChildren(...this.shares(listed[i]));
      paint(axis.key(), listed[i].waits.includes(state.wait) && state.wait);
    });
    const left = offersMore ? lanes.length - listed.length : 0;
    Object.assign(byId(`${id}-more`), { hidden: left === 0, textContent: `Show more (${plural(left, 'thread')} left)` });
  }

  /**
   * Its three shares of the selected range.
   * @param {Lane} lane
   */
  shares({ group }) {
    const { wall = 0, preempted = 0, blocked = 0 } = words.waits ?? {};
    const sums = this.sumThreads(state.from, state.to);
    const [all, ...waiting] = [wall, preempted, blocked].map((column) => sumOver(sums[column], group.members));
    return [all - waiting[0] - waiting[1], ...waiting].map((part, it) => {
      const made = figure(part, percent(part, all), STATES[it].name);
      made.title = `${STATES[it].name} for ${time(part)}`;
      return made;
    });
  }

  /** @param {Lane} lane */
  rowOf(lane) {
    const known = this.rows.get(lane);
    if (known) return known;
    const { key, label } = lane.group;
    const onclick = () => update({ threads: state.threads === key ? initialState.threads : key });
    const name = element('button', { id: `name-${key}`, className: 'name', title: `Select ${label}`, onclick }, label);
    const canvas = element('canvas', { id: `lane-${key}`, tabIndex: 0, role: 'group' });
    canvas.ariaLabel = `The waits of ${label}. Enter opens the longest, and the arrow keys the next.`;
    canvas.addEventListener('keydown', (event) => this.press(lane, event));
    canvas.addEventListener('pointermove', (event) => isTouch(event) || this.point(lane, event));
    this.laneOfCanvas.set(canvas, lane);
    const shares = span('shares');
    const row = element('div', { className: 'lane' }, span('label', name, shares), canvas);
    const made = { row, name, shares, paint: cached(() => paintLane(canvas, lane)) };
    this.rows.set(lane, made);
    return made;
  }

  /**
   * @param {Lane} lane
   * @param {PointerEvent} event
   */
  point(lane, event) {
    const [x, wait] = [axis.xOfPointer(event), waitAt(lane, event)];
    const [missing] = stretchesAt(stretches.filter(({ cpu }) => cpu < 0), x);
    const isRunning = lane.isWhole && axis.timeAt(x) >= lane.from && axis.timeAt(x) <= lane.to;
    if (wait < 0 && !missing && !isRunning) return hideTip();
    const what = wait >= 0 ? describeWait(wait) : (missing?.text ?? 'running');
    const where = element('p', { className: 'muted' }, `${lane.group.label} at ${seconds(axis.roundTimeAt(x))}`);
    showTip(event.clientX, event.clientY, element('h3', {}, what), where);
  }

  /** @param {PointerEvent} press */
  tap(press) {
    const lane = press.target && this.laneOfCanvas.get(press.target);
    const wait = lane ? waitAt(lane, press) : -1;
    hideTip();
    update({ wait: wait === state.wait ? -1 : wait });
  }

  /**
   * @param {Lane} lane
   * @param {KeyboardEvent} event
   */
  press(lane, event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const waits = lane.waits.filter((wait) => samples.time[wait] < axis.to && endOfWait(wait) > axis.from);
    const place = waits.indexOf(state.wait);
    /** @type {Record<string, number | undefined>} */
    const moves = {
      Enter: waits.reduce((longest, wait) => (wallTime(wait) > wallTime(longest) ? wait : longest), waits[0]),
      ArrowRight: waits[place + 1],
      ArrowLeft: place < 0 ? waits.at(-1) : waits[place - 1],
    };
    const wait = moves[event.key];
    if (wait === undefined) return;
    event.preventDefault();
    update({ wait }, lane);
  }
}
