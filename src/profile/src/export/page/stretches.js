// The stretches of time for which the recording has no samples although the target may have run.

/** @type {Record<string, string>} */
const STRETCH_LABELS = { 'lost-stretch': 'lost', 'cpu-offline': 'offline' };

/** `cpu` is -1 if it concerns all of them. */
const stretches = words.gaps
  .filter(({ from = 0, to = 0 }) => from < to)
  .map(({ kind, text, subject, from = 0, to = 0 }) => ({
    from: from * 1e9,
    to: to * 1e9,
    cpu: Object.hasOwn(STRETCH_LABELS, kind) ? Number(subject) : -1,
    label: STRETCH_LABELS[kind] ?? kind.replaceAll('-', ' '),
    isLoss: kind === 'lost-stretch',
    text,
  }));

/**
 * Those that concern `cpu` or, for -1, any CPU.
 * @param {number} cpu
 */
const stretchesOf = (cpu) => stretches.filter((it) => cpu < 0 || it.cpu < 0 || it.cpu === cpu);

/**
 * Hatches `list` across a lane, and names each stretch that has room for it.
 * @param {CanvasRenderingContext2D} context Its origin is that of `axis`.
 * @param {typeof stretches} list
 * @param {number} top
 * @param {number} height
 */
function paintStretches(context, list, top, height, isNamed = false) {
  const [warn, muted, card] = ['--warn', '--muted', '--card'].map(cssValue);
  let namedUpTo = 0;
  for (const { from, to, label, isLoss } of list.toSorted((a, b) => a.from - b.from)) {
    if (to <= axis.from || from >= axis.to) continue;
    const left = axis.xOf(from);
    const width = Math.max(axis.xOf(to) - left, 2);
    context.save();
    context.beginPath();
    context.rect(left, top, width, height);
    context.clip();
    context.fillStyle = context.strokeStyle = isLoss ? warn : muted;
    context.globalAlpha = 0.14;
    context.fill();
    context.globalAlpha = 0.45;
    context.lineWidth = 1;
    context.beginPath();
    for (let x = Math.floor((left - height) / 7) * 7; x < left + width; x += 7) {
      context.moveTo(x, top + height);
      context.lineTo(x + height, top);
    }
    context.stroke();
    context.globalAlpha = 1;
    const room = context.measureText(label).width + 10;
    const x = left + (width - room) / 2;
    if (isNamed && width > room && x > namedUpTo + 60) {
      context.fillStyle = card;
      context.fillRect(x, top + 3, room, 15);
      context.fillStyle = isLoss ? warn : muted;
      context.fillText(label, x + 5, top + 11);
      namedUpTo = x + room;
    }
    context.restore();
  }
}

/**
 * Those of `list` that the pointer at `x` is on, however narrow they are.
 * @param {typeof stretches} list
 * @param {number} x
 */
const stretchesAt = (list, x) =>
  list.filter(({ from, to }) => to > axis.from && from < axis.to && x >= axis.xOf(from) - 1 && x <= axis.xOf(to) + 1);

/** What the timeline's heading says of the stretches. */
function stretchNote() {
  const hasLosses = run.lost === null || run.lost > 0;
  if (hasLosses && !stretches.some(({ isLoss }) => isLoss)) {
    return 'Samples were lost, and this file does not say when: a blank stretch may not be idle.';
  }
  const labels = new Set(stretches.map(({ label }) => label));
  return labels.size ? `Hatched: ${[...labels].join(', ')}.` : '';
}
