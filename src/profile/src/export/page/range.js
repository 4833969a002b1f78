// The timeline's axis, and the ways to choose a range on it: by dragging, or by typing its ends.

/** How far a pointer must move sideways before it drags, in pixels. */
const DRAG_DISTANCE = { mouse: 3, touch: 10 };

/** Where times are drawn. `x` counts from the left of the lanes' labels. */
const axis = {
  gutter: 0,
  width: 1,
  from: 0,
  to: 1,

  measure() {
    this.gutter = parseFloat(cssValue('--gutter'));
    this.width = Math.max(byId('timeline-view').clientWidth - this.gutter, 1);
    Object.assign(this, within(state.start, state.end));
  },

  /** Changes whenever what is drawn along the axis must be drawn again. */
  key() {
    return [this.from, this.to, this.width, isDark(), devicePixelRatio].join();
  },

  /** @param {number} time */
  xOf(time) {
    return this.gutter + Math.max(0, Math.min(1, (time - this.from) / (this.to - this.from))) * this.width;
  },

  /** @param {number} x */
  timeAt(x) {
    return this.from + Math.max(0, Math.min(1, (x - this.gutter) / this.width)) * (this.to - this.from);
  },

  /**
   * The same, with no more digits than a pixel can give.
   * @param {number} x
   */
  roundTimeAt(x) {
    const time = this.timeAt(x);
    const step = Math.max(1000, 10 ** Math.floor(Math.log10((this.to - this.from) / this.width)));
    return time === this.from || time === this.to ? time : Math.round(time / step) * step;
  },

  /** @param {MouseEvent} event */
  xOfPointer: (event) => event.clientX - byId('timeline-view').getBoundingClientRect().left,
};

/**
 * Selects the nanoseconds from `from` to `to`.
 * @param {number} from
 * @param {number} to
 * @param {unknown} [gesture]
 */
function selectRange(from, to, gesture) {
  const isInView = from >= axis.from && to <= axis.to;
  const range = { from: from <= extent.from ? 0 : from / 1e9, to: to >= extent.to ? Infinity : to / 1e9 };
  update(isInView ? range : { ...range, start: 0, end: Infinity }, gesture);
}

/**
 * A press changes nothing until it has moved sideways, since a finger may be about to scroll.
 * @param {(event: PointerEvent) => void} tap Called for a press that ends where it began.
 */
function listenForDrags(tap) {
  const view = byId('timeline-view');
  /** @type {{press: PointerEvent, anchor: number, drags: boolean} | null} */
  let held = null;
  view.addEventListener('pointerdown', (press) => {
    if (press.button !== 0 || !(press.target instanceof HTMLCanvasElement)) return;
    // Near an edge of the range, the drag moves that edge. Elsewhere it begins a new range.
    const [x, { from, to }] = [axis.xOfPointer(press), selectedRange()];
    const isNear = (/** @type {number} */ time) =>
      !byId('range-marker').hidden && Math.abs(axis.xOf(time) - x) < (isTouch(press) ? 16 : 6);
    held = { press, anchor: isNear(from) ? to : isNear(to) ? from : axis.roundTimeAt(x), drags: false };
  });
  view.addEventListener('pointermove', (event) => {
    if (!held) return;
    if (!held.drags) {
      const [across, down] = [event.clientX - held.press.clientX, event.clientY - held.press.clientY].map(Math.abs);
      if (isTouch(event) ? across < Math.max(DRAG_DISTANCE.touch, down) : across < DRAG_DISTANCE.mouse) return;
      held.drags = true;
      view.setPointerCapture(event.pointerId);
      hideTip();
    }
    const [from, to] = [held.anchor, axis.roundTimeAt(axis.xOfPointer(event))].sort((a, b) => a - b);
    if (axis.xOf(to) - axis.xOf(from) >= DRAG_DISTANCE.mouse) selectRange(from, to, held);
  });
  view.addEventListener('pointerup', () => {
    if (held?.drags) endGesture();
    else if (held) tap(held.press);
    held = null;
  });
  view.addEventListener('pointercancel', () => (held = null));
  view.addEventListener('pointerleave', (event) => {
    if (!held?.drags) held = null;
    if (!isTouch(event)) hideTip();
  });
}

/** Wires the fields and buttons above the timeline. The result brings them, and the marker, up to date. */
function rangeControls() {
  const fields = ['range-from', 'range-to'].map((id) => /** @type {HTMLInputElement} */ (byId(id)));
  const digits = (/** @type {number} */ time) => String(Math.ceil(time / 1000) / 1e6);
  for (const field of fields) {
    field.step = 'any';
    field.addEventListener('change', () => {
      const [from, to] = fields.map((it, end) => (it.value ? Math.round(it.valueAsNumber * 1e9) : [extent.from, extent.to][end]));
      const isValid = Math.max(from, extent.from) < Math.min(to, extent.to);
      const problem = `Give a range between ${digits(extent.from)} and ${digits(extent.to)} s that ends after it begins.`;
      byId('range-problem').textContent = isValid ? '' : problem;
      if (isValid) selectRange(from, to);
    });
  }
  byId('range-zoom').onclick = () => {
    byId('range-clear').focus();
    update({ start: state.from, end: state.to });
  };
  byId('range-clear').onclick = () => {
    byId('timeline-card').focus({ preventScroll: true });
    update({ from: 0, to: Infinity, start: 0, end: Infinity });
  };
  const fill = cached((/** @type {number} */ from, /** @type {number} */ to) => {
    // Setting a field drops its selection, which Tab has just made for typing over.
    [from, to].map(digits).forEach((text, end) => fields[end].value === text || (fields[end].value = text));
    byId('range-problem').textContent = '';
  });

  return () => {
    const { from, to } = selectedRange();
    const isWhole = (/** @type {{from: number, to: number}} */ it) => it.from === extent.from && it.to === extent.to;
    fill(from, to);
    byId('range').textContent = isWhole({ from, to }) ? 'Drag to select a range.' : time(to - from);
    byId('range-clear').hidden = isWhole({ from, to }) && isWhole(axis);
    byId('range-zoom').hidden = byId('range-marker').hidden = from === axis.from && to === axis.to;
    Object.assign(byId('range-marker').style, {
      borderLeftWidth: `${axis.xOf(from) - axis.gutter}px`,
      borderRightWidth: `${axis.gutter + axis.width - axis.xOf(to)}px`,
    });
  };
}
