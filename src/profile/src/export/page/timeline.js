// Each counter and each CPU over time. Dragging selects a range. Times are in microseconds.

const GUTTER = 118;
const COUNTER_LANE = 32;
const AXIS = 18;
const LANE_HUES = [22, 205, 170, 262, 345, 42];

class Timeline {
  canvas = byId('timeline');
  // The part of the run that is drawn.
  from = 0;

  // `samples` has the lists `time`, `cpu`, `thread`, `idle` and `weights`; `counters` get a lane each.
  constructor(samples, counters, duration, period) {
    Object.assign(this, { samples, counters, duration, period, to: duration });
    this.cpus = [...new Set(samples.cpu)].sort((a, b) => a - b);
    this.cpuLane = Math.max(1, Math.min(14, Math.floor(170 / this.cpus.length)));
    this.cpuTop = counters.length * COUNTER_LANE + 3;
    this.bottom = this.cpuTop + this.cpus.length * this.cpuLane;
    // A drag changes none of the arguments, so it moves only the marker that lies over the canvas.
    this.repaint = cached((...args) => this.paint(this.sum(...args)));

    this.canvas.onpointerdown = (event) => this.grab(event);
    this.canvas.onpointermove = (event) => (this.drag ? this.drag(event) : this.point(event));
    this.canvas.onpointerup = this.canvas.onpointercancel = () => (this.drag = null);
    this.canvas.onpointerleave = hideTip;
    byId('range-zoom').onclick = () => update(void ([this.from, this.to] = [state.from, state.to]));
    byId('range-clear').onclick = () => {
      [this.from, this.to] = [0, duration];
      update({ from: 0, to: duration });
    };
    byId('timeline-card').hidden = false;
  }

  xOf(time) {
    return GUTTER + ((time - this.from) / (this.to - this.from)) * this.width;
  }

  timeAt(x) {
    const share = Math.max(0, Math.min(1, (x - GUTTER) / this.width));
    return Math.round(this.from + share * (this.to - this.from));
  }

  // A rate each second, for each counter and each CPU, in each of some equal spans of time.
  sum(from, to, width, thread, cpu, weight) {
    const { time, weights, idle, thread: threadOf, cpu: cpuOf } = this.samples;
    const count = Math.max(1, Math.floor(Math.min(width / 3, (to - from) / (6 * this.period))));
    const lanes = this.counters.map(() => new Float64Array(count));
    const cpus = new Map(this.cpus.map((number) => [number, new Float64Array(count)]));
    const perSecond = (count * 1e6) / (to - from);
    const columns = this.counters.map(({ column }) => weights[column]);
    // Sharing a sample between the two nearest spans keeps a steady rate from looking striped.
    const add = (lane, place, value) => {
      const left = Math.floor(place);
      lane[left] += value * (1 - place + left) * perSecond;
      if (place > left) lane[left + 1] += value * (place - left) * perSecond;
    };
    for (let i = 0; i < time.length; i++) {
      if (time[i] < from || time[i] > to || (thread >= 0 && threadOf[i] !== thread)) continue;
      const place = Math.max(0, Math.min(count - 1, ((time[i] - from) / (to - from)) * count - 0.5));
      if (!idle[threadOf[i]]) add(cpus.get(cpuOf[i]), place, weights[weight][i]);
      if (cpu >= 0 && cpuOf[i] !== cpu) continue;
      for (let lane = 0; lane < lanes.length; lane++) add(lanes[lane], place, columns[lane][i]);
    }
    return { count, lanes, cpus };
  }

  show(weight) {
    this.weight = weight;
    this.width = Math.max(this.canvas.clientWidth - GUTTER, 1);
    const look = [isDark(), devicePixelRatio];
    this.repaint(this.from, this.to, this.width, state.thread, state.cpu, weight.column, ...look);

    const whole = state.from === 0 && state.to === this.duration;
    const drawnWhole = state.from === this.from && state.to === this.to;
    byId('range-clear').hidden = whole;
    byId('range-zoom').hidden = drawnWhole;
    byId('range').textContent = whole
      ? 'Drag to select a range. Click a CPU’s name to see it alone.'
      : `${seconds(state.from)} to ${seconds(state.to)} (${time((state.to - state.from) * 1000)})`;
    const marker = byId('range-marker');
    marker.hidden = drawnWhole;
    Object.assign(marker.style, {
      left: `${GUTTER}px`,
      height: `${this.bottom}px`,
      borderLeftWidth: `${this.xOf(state.from) - GUTTER}px`,
      borderRightWidth: `${GUTTER + this.width - this.xOf(state.to)}px`,
    });
  }

  paint(bins) {
    this.bins = bins;
    const context = prepare(this.canvas, this.bottom + AXIS);
    context.font = `11px ${cssValue('--sans')}`;
    this.paintCounters(context);
    this.paintCpus(context);
    this.paintAxis(context);
  }

  colour(counter, opacity) {
    const hue = LANE_HUES[Math.max(0, this.counters.indexOf(counter)) % LANE_HUES.length];
    return `hsl(${hue} 78% ${isDark() ? 62 : 46}% / ${opacity})`;
  }

  paintCounters(context) {
    const step = this.width / this.bins.count;
    this.counters.forEach((counter, index) => {
      const lane = this.bins.lanes[index];
      const base = (index + 1) * COUNTER_LANE - 3;
      const peak = Math.max(...lane);
      const y = (value) => base - (peak && value / peak) * (COUNTER_LANE - 7);
      context.beginPath();
      context.moveTo(GUTTER, y(lane[0]));
      lane.forEach((value, bin) => context.lineTo(GUTTER + (bin + 0.5) * step, y(value)));
      context.lineTo(GUTTER + this.width, y(lane.at(-1)));
      context.strokeStyle = this.colour(counter, 1);
      context.lineJoin = 'round';
      context.lineWidth = 1.25;
      context.stroke();
      context.lineTo(GUTTER + this.width, base);
      context.lineTo(GUTTER, base);
      context.fillStyle = this.colour(counter, 0.17);
      context.fill();
      context.fillStyle = cssValue('--text');
      context.fillText(counter.name, 0, base - 18, GUTTER - 10);
      context.fillStyle = cssValue('--muted');
      context.fillText(`peak ≈ ${rate(peak, counter)}`, 0, base - 5, GUTTER - 10);
    });
  }

  paintCpus(context) {
    const { count, cpus } = this.bins;
    const peak = Math.max(...[...cpus.values()].map((lane) => Math.max(...lane)));
    const height = this.cpuLane > 4 ? this.cpuLane - 2 : this.cpuLane;
    const edge = (bin) => Math.round(GUTTER + (bin * this.width) / count);
    const [track, text, muted] = ['--sunken', '--text', '--muted'].map(cssValue);
    this.cpus.forEach((cpu, index) => {
      const y = this.cpuTop + index * this.cpuLane;
      context.fillStyle = track;
      context.fillRect(GUTTER, y, this.width, height);
      context.fillStyle = this.colour(this.weight, state.cpu < 0 || state.cpu === cpu ? 0.85 : 0.2);
      cpus.get(cpu).forEach((value, bin) => {
        if (value === 0) return;
        context.globalAlpha = value / peak;
        context.fillRect(edge(bin), y, edge(bin + 1) - edge(bin), height);
      });
      context.globalAlpha = 1;
      context.fillStyle = state.cpu === cpu ? text : muted;
      if (index % Math.ceil(12 / this.cpuLane) === 0) context.fillText(`CPU ${cpu}`, 0, y + 6);
    });
  }

  paintAxis(context) {
    const rough = Math.max(1, ((this.to - this.from) * 90) / this.width);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((it) => it >= rough);
    context.fillStyle = cssValue('--muted');
    for (let tick = Math.ceil(this.from / step) * step; tick <= this.to; tick += step) {
      const x = Math.round(this.xOf(tick));
      context.fillRect(x, this.bottom + 1, 1, 4);
      if (x < GUTTER + this.width - 44) context.fillText(`${tick / 1e6} s`, x + 4, this.bottom + 11);
    }
  }

  cpuAt(y) {
    return y >= this.cpuTop ? this.cpus[Math.floor((y - this.cpuTop) / this.cpuLane)] : undefined;
  }

  grab(event) {
    const x = event.offsetX;
    if (event.button !== 0) return;
    if (x < GUTTER - 12) {
      const cpu = this.cpuAt(event.offsetY);
      return cpu === undefined || update({ cpu: state.cpu === cpu ? -1 : cpu });
    }
    // Near an edge of the range, the drag moves that edge. Elsewhere it begins a new range.
    const selected = state.from !== this.from || state.to !== this.to;
    const near = (time) => selected && Math.abs(this.xOf(time) - x) < 6;
    const held = near(state.from) ? state.to : near(state.to) ? state.from : undefined;
    if (held === undefined) update({ from: this.from, to: this.to });
    const anchor = held ?? this.timeAt(x);
    this.canvas.setPointerCapture(event.pointerId);
    hideTip();
    this.drag = ({ offsetX }) => {
      const [from, to] = [anchor, this.timeAt(offsetX)].sort((a, b) => a - b);
      if (this.xOf(to) - this.xOf(from) >= 3) update({ from, to });
    };
  }

  point({ offsetX, offsetY, clientX, clientY }) {
    if (offsetX < GUTTER) return hideTip();
    const { count, lanes, cpus } = this.bins;
    const bin = Math.min(count - 1, Math.floor(((offsetX - GUTTER) / this.width) * count));
    const rows = this.counters.map((counter, index) => [counter.name, rate(lanes[index][bin], counter)]);
    const cpu = this.cpuAt(offsetY);
    if (cpu !== undefined) rows.push([`${this.weight.name} on CPU ${cpu}`, rate(cpus.get(cpu)[bin], this.weight)]);
    showTip(clientX, clientY, element('h3', {}, seconds(this.timeAt(offsetX))), grid(rows));
  }
}

const seconds = (microseconds) => `${(microseconds / 1e6).toFixed(3)} s`;

function rate(perSecond, { unit, scale }) {
  const value = Number((perSecond * scale).toPrecision(2));
  return unit === 'ns' ? `${threeDigits(value / 1e9)} CPU` : `${amount(value, unit)}/s`;
}
