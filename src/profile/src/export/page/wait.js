// The wait that is open, with its stack.

/**
 * The innermost node of a wait's stack that is the program's own, if any.
 * @param {number} wait
 */
const ownCaller = (wait) => pathOf(samples.node[wait]).slice(1).find((node) => numbers.nodes.own[node]);

/**
 * Such as `blocked: futex for 812 ms, in take_lock`.
 * @param {number} wait
 */
function describeWait(wait) {
  const what = names[tree.fn[samples.node[wait]]].replace(/^\[(.*?)\].*/, '$1');
  const merged = samples.count[wait] > 1 ? ` over ${exact(samples.count[wait])} waits` : '';
  const own = ownCaller(wait);
  // A wait with no stack has one caller, which gives the cause.
  const where = !own ? '' : `${libraries[libraryOf[tree.fn[own]]] === '[wait]' ? '' : ', in'} ${names[tree.fn[own]]}`;
  return `${what} for ${time(waitLength(wait))}${merged}${where}`;
}

const fillWait = cached((/** @type {number} */ wait) => {
  const panel = byId('wait');
  panel.hidden = wait < 0;
  if (wait < 0) return;
  const [node, from, thread] = [samples.node[wait], samples.time[wait], threads[samples.thread[wait]]];
  const { key, label } = /** @type {Group} */ (threadGroups.get(threadKey(thread)));
  const own = ownCaller(wait);
  const frames = pathOf(node).map((it) => {
    const fn = tree.fn[it];
    const link = element('button', { id: `frame-${it}`, className: 'name', title: names[fn], disabled: fn < FIRST_FUNCTION }, names[fn]);
    link.addEventListener('click', () => goToRow(fn));
    const className = it === own ? 'own' : numbers.nodes.own[it] ? '' : 'muted';
    return element('li', { className }, link, span('muted name', libraries[libraryOf[fn]]));
  });
  const button = (/** @type {string} */ id, /** @type {string} */ text, /** @type {() => void} */ onclick) =>
    element('button', { id, onclick }, text);
  const heading = element(
    'div',
    { className: 'heading' },
    element('h3', {}, describeWait(wait)),
    span('hint', `${label}, from ${seconds(Math.round(from / 1000) * 1000)}`),
    button('wait-range', 'Select its time', () => selectRange(from, endOfWait(wait))),
    button('wait-zoom', 'Show in flame graph', () => {
      update({ zoom: own ?? node, threads: key, weight: words.waits?.wall, cpu: -1 });
      byId('flame-view').focus();
    }),
    button('wait-close', 'Close', () => {
      byId(`lane-${key}`)?.focus();
      update({ wait: -1 });
    }),
  );
  refill(panel, heading, element('ol', { ariaLabel: 'Its stack, innermost first' }, ...frames));
});

const showWait = () => fillWait(state.wait);
