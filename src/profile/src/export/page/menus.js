// The menus of threads and of CPUs. Each entry has its share of the chosen counter, under the other filters.

/** Past this many entries, a menu is brought up to date only when a drag pauses. */
const MOST_LIVE_OPTIONS = 300;

/**
 * @typedef {object} Group Something that a menu can select.
 * @property {string} key Its value in `state`.
 * @property {string} label
 * @property {number[]} members Its places in `threads`, or in `cpus`.
 */

/**
 * @param {(thread: Thread) => string} keyOf
 * @param {(last: Thread, members: number[]) => string} labelOf
 * @returns {Group[]}
 */
function groupThreads(keyOf, labelOf) {
  /** @type {Map<string, number[]>} */
  const groups = new Map();
  for (const index of [...new Set(samples.thread)].sort((a, b) => a - b)) {
    const key = keyOf(threads[index]);
    if (!groups.get(key)?.push(index)) groups.set(key, [index]);
  }
  return [...groups].map(([key, members]) => ({ key, members, label: labelOf(threads[members[members.length - 1]], members) }));
}

/** @param {number} id */
const hasId = (id) => id > 0 && id < 2 ** 32 - 1;
/** A thread that is renamed has several entries in `threads`, and one id. */
const threadKey = (/** @type {Thread} */ { tid, name }) => (hasId(tid) ? `tid-${tid}` : `thread-${name}`);
/** @param {number[]} members */
const countThreads = (members) => new Set(members.map((index) => threadKey(threads[index]))).size;

const singleThreads = groupThreads(threadKey, ({ name, tid }) => (hasId(tid) ? `${name} (${tid})` : name));

/** @type {[title: string, groups: Group[]][]} */
const threadSections = (() => {
  const processes = groupThreads(
    ({ pid, process }) => (hasId(pid) ? `pid-${pid}` : `process-${process}`),
    ({ pid, process, command }) => (command || process) + (hasId(pid) ? ` (${pid})` : ''),
  );
  const byName = groupThreads(
    ({ name }) => `name-${name}`,
    ({ name }, members) => `${name}, ${plural(countThreads(members), 'thread')}`,
  );
  const byParking = groupThreads(
    ({ parked }) => (parked ? 'parked' : 'active'),
    ({ parked }, members) => `${plural(countThreads(members), 'thread')} that ${parked ? 'slept throughout' : 'ran'}`,
  );
  const isTidAlone = (/** @type {Group} */ { members }) =>
    singleThreads.length > 1 && countThreads(members) === 1;
  return [
    ['Activity', byParking.length > 1 ? byParking : []],
    ['Processes', processes.length > 1 ? processes : []],
    ['Names', byName.length > 1 ? byName.filter((group) => !isTidAlone(group)) : []],
    ['Threads', singleThreads],
  ];
})();

const threadGroups = new Map(threadSections.flatMap(([, groups]) => groups.map((group) => [group.key, group])));

/** A flag for each of `threads`: whether it is in the group `key`. All are in any other. */
const threadFlags = cached((/** @type {string} */ key) => {
  const members = threadGroups.get(key)?.members;
  const flags = new Uint8Array(threads.length).fill(Number(!members));
  members?.forEach((index) => (flags[index] = 1));
  return flags;
});

/** The CPUs on which anything ran. */
const cpus = run.knowsCpus ? [...new Set(samples.cpu.filter((_, sample) => !isWait(sample)))].sort((a, b) => a - b) : [];

/**
 * @param {HTMLSelectElement} menu
 * @param {Pick<Group, 'key' | 'label'>} everything
 * @param {[title: string, groups: Group[]][]} sections
 * @param {() => Amounts} weigh Gives the weight of each member.
 * @returns {(value: string, ...inputs: unknown[]) => void} Shows `value`, and weighs again if `inputs` changed.
 */
function shareMenu(menu, everything, sections, weigh) {
  const options = sections.reduce((sum, [, groups]) => sum + groups.length, 0);
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let chosen = '';
  const fill = () => {
    const amounts = Array.from(weigh());
    const whole = amounts.reduce((sum, amount) => sum + amount, 0);
    menu.replaceChildren(element('option', { value: everything.key }, everything.label));
    for (const [label, groups] of sections.filter(([, groups]) => groups.length > 0)) {
      const section = label ? menu.appendChild(element('optgroup', { label })) : menu;
      const weighed = groups.map((group) => ({ ...group, weight: sumOver(amounts, group.members) }));
      // CPUs stay in the order of their numbers.
      if (label) weighed.sort((a, b) => b.weight - a.weight);
      for (const { key, label, weight } of weighed) {
        section.append(element('option', { value: key }, `${label} · ${percent(weight, whole)}`));
      }
    }
    menu.value = chosen;
  };
  const refresh = cached((/** @type {string} */ inputs) => {
    clearTimeout(timer);
    if (options <= MOST_LIVE_OPTIONS || menu.length === 0) fill();
    else timer = setTimeout(fill, 200);
    return inputs;
  });
  menu.hidden = options < 2;
  return (value, ...inputs) => {
    menu.value = chosen = value;
    refresh(JSON.stringify(inputs));
  };
}

/** Adds both menus to the page. The result brings them up to date. */
function filterMenus() {
  const threadMenu = element('select', { id: 'threads', ariaLabel: 'Threads' });
  const cpuMenu = element('select', { id: 'cpu', ariaLabel: 'CPU' });
  threadMenu.addEventListener('change', () => update({ threads: threadMenu.value }));
  cpuMenu.addEventListener('change', () => update({ cpu: Number(cpuMenu.value) }));
  byId('filters').append(threadMenu, cpuMenu);

  const showThreads = shareMenu(
    threadMenu,
    { key: 'all', label: `All ${plural(singleThreads.length, 'thread')}` },
    threadSections,
    () => sumSelected(samples.thread, threads.length, { ...state, threads: 'all' })[state.weight],
  );
  const places = new Map(cpus.map((cpu, place) => [cpu, place]));
  const placeOf = Uint32Array.from(samples.cpu, (cpu) => places.get(cpu) ?? cpus.length);
  const showCpus = shareMenu(
    cpuMenu,
    { key: '-1', label: `All ${plural(cpus.length, 'CPU')}` },
    [['', cpus.map((cpu, place) => ({ key: String(cpu), label: `CPU ${cpu}`, members: [place] }))]],
    () => sumSelected(placeOf, cpus.length + 1, { ...state, cpu: -1 })[state.weight],
  );
  return () => {
    showThreads(state.threads, state.weight, state.from, state.to, state.cpu);
    showCpus(String(state.cpu), state.weight, state.from, state.to, state.threads);
  };
}
