// The colours of a recording's flame graph: by library or, for wall time, by the threads' state.

/** Orange, purple and blue can be told apart with any common kind of colour blindness. */
const STATES = [
  { name: 'running', hue: 26 },
  { name: 'preempted', hue: 305 },
  { name: 'blocked', hue: 205 },
];

/**
 * A strong colour for marks, or a light one for a box that has text on it.
 * @param {number} threadState
 */
const stateColour = (threadState, isBox = false) =>
  isBox ? boxColour(STATES[threadState].hue) : cssValue(`--${STATES[threadState].name}`);

/**
 * Running stands out in a lane, where it may be a sliver among waits.
 * @param {number} threadState
 */
const laneColour = (threadState) => (threadState === RUNNING ? cssValue('--accent') : stateColour(threadState, true));

/**
 * @param {number | undefined} hue
 * @param {number} variation From -1 to 1. It sets neighbours apart.
 */
function boxColour(hue, variation = 0, pale = false) {
  if (hue === undefined) return isDark() ? '#9a9ea7' : '#dfdcd6';
  // Greens and purples look far stronger than other hues of the same saturation.
  const strength = hue < 60 ? 1 : hue < 190 || (hue > 290 && hue < 320) ? 0.44 : 0.72;
  const [saturation, lightness] = isDark()
    ? [80 * strength, (hue > 220 ? 6 : 0) + (pale ? 71 : 62)]
    : [95 * strength, pale ? 83 : 74];
  return `hsl(${hue + 9 * variation} ${saturation}% ${lightness + 2.5 * variation}%)`;
}

/** The libraries, busiest first, and their hues. The busiest gets the warm one, and the kernel has its own. */
const libraryHues = (() => {
  const sums = libraries.map(() => 0);
  const busy = samples.weights[words.waits ? 0 : words.mainWeight];
  samples.node.forEach((node, sample) => (sums[libraryOf[tree.fn[node]]] += busy[sample]));
  const spare = [26, 203, 158, 345, 88, 48, 182, 228, 305];
  let used = 0;
  const hueOf = (/** @type {string} */ name) =>
    name === '[kernel]' ? 262 : ['[unknown]', '[wait]'].includes(name) ? undefined : spare[used++ % spare.length];
  const busiest = [...libraries.keys()].sort((a, b) => sums[b] - sums[a]);
  return new Map(busiest.map((library) => [library, hueOf(libraries[library])]));
})();

/** @param {number} library */
const libraryColour = (library) => boxColour(libraryHues.get(library));

/**
 * How much of `node`'s selected wall time was spent in each of `STATES`.
 * @param {number} node
 */
function timeByState(node) {
  if (!words.waits) return [];
  const { wall, preempted, blocked } = words.waits;
  const [all, ...waiting] = [wall, preempted, blocked].map((column) => selected()[column].total[node]);
  return [all - waiting[0] - waiting[1], ...waiting];
}

/** How the flame graph colours its boxes for the chosen counter, and its legend as `[colour, label]`. */
function flameColours() {
  const inHue = (/** @type {number | undefined} */ hue, /** @type {number} */ node) =>
    boxColour(hue, ((tree.fn[node] * 0.618) % 1) * 2 - 1, tree.inlined[node] === 1);
  if (state.weight !== words.waits?.wall) {
    const { total } = selected()[state.weight];
    const present = new Set(tree.fn.filter((_, node) => total[node] > 0).map((fn) => libraryOf[fn]));
    const named = [...libraryHues.keys()].filter((library) => present.has(library)).slice(0, 5);
    return {
      colour: (/** @type {number} */ node) => inHue(libraryHues.get(libraryOf[tree.fn[node]]), node),
      legend: named.map((library) => [libraryColour(library), libraries[library]]),
    };
  }
  const strong = STATES.map((_, it) => stateColour(it));
  return {
    colour(/** @type {number} */ node) {
      const times = timeByState(node);
      return inHue(STATES[times.indexOf(Math.max(...times))].hue, node);
    },
    parts(/** @type {number} */ node) {
      const times = timeByState(node);
      const whole = times[0] + times[1] + times[2];
      return Math.max(...times) > 0.995 * whole ? [] : times.map((time, it) => [strong[it], time / whole]);
    },
    legend: STATES.map(({ name }, it) => [stateColour(it, true), name]),
  };
}
