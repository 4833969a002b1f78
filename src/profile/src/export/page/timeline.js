// Each counter and each CPU over time.

const COUNTER_LANE = 32;
const AXIS = 18;
const LANE_HUES = [22, 205, 170, 262, 345, 42];

class Timeline {
  canvas = byId('timeline');

  constructor() {
    // Waits have the threads' lanes.
    const counters = weights.slice(1).filter((weight) => !isWallTime(weight));
    this.counters = counters.length ? counters : weights.slice(0, 1);
    // A CPU whose samples were all lost has a lane too.
    this.cpus = [...new Set([...cpus, ...stretches.map(({ cpu }) => cpu).filter((cpu) => cpu >= 0)])].sort((a, b) => a - b);
    this.period = run.hertz ? 1e9 / run.hertz : (run.duration ?? 0) / Math.max(run.samples, 1);
    this.cpuLane = Math.max(1, Math.min(14, Math.floor(170 / this.cpus.length)));
    this.cpuTop = this.counters.length * COUNTER_LANE + 3;
    this.bottom = this.cpuTop + this.cpus.length * this.cpuLane;
    // A drag changes none of the arguments, so it moves only the marker that lies over the canvas.
    this.repaint = cached(() => this.paint());
    this.showControls = rangeControls();
    this.lanes = words.waits && new ThreadLanes();

    listenForDrags((press) => (press.target === this.canvas ? this.tap(press) : this.lanes.tap(press)));
    this.canvas.onpointermove = (event) => void (isTouch(event) || this.point(event));
    byId('stretch-note').textContent = stretchNote();
    byId('timeline-card').hidden = false;
  }

  // A rate each second, for each counter and each CPU, in each of some equal spans of time.
  sum() {
    const { from, to, width } = axis;
    const count = Math.max(1, Math.floor(Math.min(width / 3, (to - from) / (6 * this.period))));
    const lanes = this.counters.map(() => new Float64Array(count));
    const byCpu = new Map(this.cpus.map((number) => [number, new Float64Array(count)]));
    const perSecond = (count * 1e9) / (to - from);
    const columns = this.counters.map(({ column }) => samples.weights[column]);
    const isIdle = threads.map((thread) => thread.pid === 0 && thread.tid === 0);
    // Sharing a sample between the two nearest spans keeps a steady rate from looking striped.
    const add = (lane, place, value) => {
      const left = Math.floor(place);
      lane[left] += value * (1 - place + left) * perSecond;
      if (place > left) lane[left + 1] += value * (place - left) * perSecond;
    };
    eachSelected({ from: state.start, to: state.end, threads: state.threads, cpu: -1 }, (i) => {
      if (isWait(i)) return;
      const place = Math.max(0, Math.min(count - 1, ((samples.time[i] - from) / (to - from)) * count - 0.5));
      if (run.knowsCpus && !isIdle[samples.thread[i]]) add(byCpu.get(samples.cpu[i]), place, samples.weights[this.weight.column][i]);
      if (state.cpu >= 0 && samples.cpu[i] !== state.cpu) return;
      for (let lane = 0; lane < lanes.length; lane++) add(lanes[lane], place, columns[lane][i]);
    });
    return { count, lanes, byCpu };
  }

  show() {
    this.weight = isWallTime(chosenWeight()) ? this.counters[0] : chosenWeight();
    axis.measure();
    this.repaint(axis.key(), state.threads, state.cpu, this.weight);
    this.lanes?.show();
    this.showControls();
  }

  paint() {
    this.bins = this.sum();
    const context = prepare(this.canvas, this.bottom + AXIS);
    context.font = `11px ${cssValue('--sans')}`;
    this.paintCounters(context);
    paintStretches(context, stretchesOf(state.cpu), 0, this.cpuTop - 6, true);
    this.paintCpus(context);
    this.paintAxis(context);
  }

  colour(counter, opacity) {
    const hue = LANE_HUES[Math.max(0, this.counters.indexOf(counter)) % LANE_HUES.length];
    return `hsl(${hue} 78% ${isDark() ? 62 : 46}% / ${opacity})`;
  }

  paintCounters(context) {
    const { gutter, width } = axis;
    const step = width / this.bins.count;
    this.counters.forEach((counter, index) => {
      const lane = this.bins.lanes[index];
      const base = (index + 1) * COUNTER_LANE - 3;
      const peak = Math.max(...lane);
      const y = (value) => base - (peak && value / peak) * (COUNTER_LANE - 7);
      context.beginPath();
      context.moveTo(gutter, y(lane[0]));
      lane.forEach((value, bin) => context.lineTo(gutter + (bin + 0.5) * step, y(value)));
      context.lineTo(gutter + width, y(lane.at(-1)));
      context.strokeStyle = this.colour(counter, 1);
      context.lineJoin = 'round';
      context.lineWidth = 1.25;
      context.stroke();
      context.lineTo(gutter + width, base);
      context.lineTo(gutter, base);
      context.fillStyle = this.colour(counter, 0.17);
      context.fill();
      context.fillStyle = cssValue('--text');
      context.fillText(counter.name, 0, base - 18, gutter - 10);
      context.fillStyle = cssValue('--muted');
      context.fillText(`peak ≈ ${rate(peak, counter)}`, 0, base - 5, gutter - 10);
    });
  }

  paintCpus(context) {
    const { count, byCpu } = this.bins;
    const peak = Math.max(...[...byCpu.values()].map((lane) => Math.max(...lane)));
    const height = this.cpuLane > 4 ? this.cpuLane - 2 : this.cpuLane;
    const left = (bin) => Math.round(axis.gutter + (bin * axis.width) / count);
    const [track, text, muted] = ['--sunken', '--text', '--muted'].map(cssValue);
    this.cpus.forEach((cpu, index) => {
      const y = this.cpuTop + index * this.cpuLane;
      context.fillStyle = track;
      context.fillRect(axis.gutter, y, axis.width, height);
      context.fillStyle = this.colour(this.weight, state.cpu < 0 || state.cpu === cpu ? 0.85 : 0.2);
      byCpu.get(cpu).forEach((value, bin) => {
        if (value === 0) return;
        context.globalAlpha = value / peak;
        context.fillRect(left(bin), y, left(bin + 1) - left(bin), height);
      });
      context.globalAlpha = 1;
      paintStretches(context, stretchesOf(cpu), y, height);
      context.fillStyle = state.cpu === cpu ? text : muted;
      if (index % Math.ceil(12 / this.cpuLane) === 0) context.fillText(`CPU ${cpu}`, 0, y + 6);
    });
  }

  paintAxis(context) {
    const rough = Math.max(1000, ((axis.to - axis.from) * 90) / axis.width);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((it) => it >= rough);
    context.fillStyle = cssValue('--muted');
    for (let tick = Math.ceil(axis.from / step) * step; tick <= axis.to; tick += step) {
      const x = Math.round(axis.xOf(tick));
      context.fillRect(x, this.bottom + 1, 1, 4);
      if (x < axis.gutter + axis.width - 44) context.fillText(`${tick / 1e9} s`, x + 4, this.bottom + 11);
    }
  }

  cpuAt({ clientY }) {
    const y = clientY - this.canvas.getBoundingClientRect().top;
    return y >= this.cpuTop ? this.cpus[Math.floor((y - this.cpuTop) / this.cpuLane)] : undefined;
  }

  tap(press) {
    const cpu = this.cpuAt(press);
    if (axis.xOfPointer(press) >= axis.gutter) this.point(press);
    else if (cpus.includes(cpu)) update({ cpu: state.cpu === cpu ? -1 : cpu });
  }

  point(event) {
    const x = axis.xOfPointer(event);
    if (x < axis.gutter) return hideTip();
    const { count, lanes, byCpu } = this.bins;
    const bin = Math.min(count - 1, Math.floor(((x - axis.gutter) / axis.width) * count));
    const missing = stretchesAt(stretchesOf(state.cpu), x);
    // Where samples are missing, what is left is no rate.
    const text = (value, counter, list) => {
      if (list.length) return value ? `at least ${rate(value, counter)}` : list[0].label;
      return value ? rate(value, counter) : 'none sampled';
    };
    const rows = this.counters.map((counter, index) => [counter.name, text(lanes[index][bin], counter, missing)]);
    const cpu = this.cpuAt(event);
    if (cpu !== undefined) {
      rows.push([`${this.weight.name} on CPU ${cpu}`, text(byCpu.get(cpu)[bin], this.weight, stretchesAt(stretchesOf(cpu), x))]);
    }
    const notes = missing.slice(0, 4).map((it) => element('p', { className: 'warn' }, it.text));
    showTip(event.clientX, event.clientY, element('h3', {}, seconds(axis.roundTimeAt(x))), ...notes, grid(rows));
  }
}

function rate(perSecond, { unit, scale }) {
  const value = Number((perSecond * scale).toPrecision(2));
  return unit === 'ns' ? `${threeDigits(value / 1e9)} CPU` : `${amount(value, unit)}/s`;
}
