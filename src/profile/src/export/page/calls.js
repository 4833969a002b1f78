// The callers and callees of one function, by the rules of `analysis/calls.rs`: where a function
// recurses, only its outermost call counts, so that each level adds up to no more than the last.

/**
 * One node of a tree of callers or callees.
 * @typedef {object} Call
 * @property {number} fn
 * @property {boolean} inlined
 * @property {number[]} nodes The nodes of the whole tree whose totals add up to this one's.
 * @property {number} own
 * @property {() => Call[]} next The level beyond.
 */

/**
 * @typedef {object} CallSums
 * @property {Amounts} total Of each node.
 * @property {Amounts} [own]
 * @property {boolean} inline Whether inlined functions have nodes of their own.
 */

const FIRST_CALLS = 8;

/**
 * @param {Amounts} values
 * @param {number[]} nodes
 */
const sumOver = (values, nodes) => nodes.reduce((sum, node) => sum + values[node], 0);

/**
 * The calls of `fn` that have a weight, and are inside no other call of it.
 * @param {number} fn
 * @param {Amounts} total
 */
function outermostCalls(fn, total) {
  const nodes = [];
  for (let node = 1; node < tree.size; ) {
    const found = tree.fn[node] === fn;
    if (found && total[node] > 0) nodes.push(node);
    node = found || !(total[node] > 0) ? tree.end[node] : node + 1;
  }
  return nodes;
}

/**
 * Groups `items` by the function of each one's node, and by whether it is inlined there.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} nodeOf
 * @param {(items: Item[]) => Pick<Call, 'nodes' | 'own' | 'next'>} describe
 * @returns {Call[]}
 */
function groupCalls(items, nodeOf, describe) {
  /** @type {Map<number, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const label = 2 * tree.fn[nodeOf(item)] + tree.inlined[nodeOf(item)];
    if (!groups.get(label)?.push(item)) groups.set(label, [item]);
  }
  return [...groups].map(([label, group]) => ({ fn: label >> 1, inlined: label % 2 === 1, ...describe(group) }));
}

/**
 * Each caller has the part of the own and total weight of `fn` that came by its path.
 * @param {number} fn
 * @param {CallSums} sums
 */
function callersOf(fn, { total, own, inline }) {
  const isShown = (/** @type {number} */ node) => inline || !tree.inlined[node];
  const inside = new Uint8Array(tree.size);
  const entries = outermostCalls(fn, total).map((entry) => {
    let sum = 0;
    for (let node = entry; own && node < tree.end[entry]; node++) {
      inside[node] = Number(tree.fn[node] === fn || (!isShown(node) && inside[tree.parent[node]] === 1));
      if (inside[node]) sum += own[node];
    }
    return { entry, own: sum, reached: entry };
  });
  /**
   * @param {typeof entries} paths
   * @returns {Call[]}
   */
  const above = (paths) => {
    const longer = paths.map((path) => {
      let reached = tree.parent[path.reached];
      while (reached > 0 && !isShown(reached)) reached = tree.parent[reached];
      return { ...path, reached };
    });
    return groupCalls(
      longer.filter((path) => path.reached > 0),
      (path) => path.reached,
      (group) => ({
        nodes: group.map((path) => path.entry),
        own: group.reduce((sum, path) => sum + path.own, 0),
        next: () => above(group),
      }),
    );
  };
  return above(entries);
}

/**
 * @param {number} fn
 * @param {CallSums} sums
 */
function calleesOf(fn, { total, own, inline }) {
  /**
   * @param {number[]} nodes
   * @returns {Pick<Call, 'nodes' | 'own' | 'next'>}
   */
  const describe = (nodes) => {
    /** @type {number[]} */
    const children = [];
    let sum = 0;
    for (const top of nodes) {
      for (let node = top; node < tree.end[top]; ) {
        const isPart = node === top || (!inline && tree.inlined[node]);
        if (isPart) sum += own?.[node] ?? 0;
        else if (total[node] > 0) children.push(node);
        node = isPart ? node + 1 : tree.end[node];
      }
    }
    return { nodes, own: sum, next: () => groupCalls(children, (node) => node, describe) };
  };
  return describe(outermostCalls(fn, total)).next();
}

/**
 * Both trees of `fn`, as far as the reader has opened them.
 * @param {number} fn
 * @param {CallSums} sums
 * @param {{titles: string[], cells: (call: Call) => Content[], rank: (call: Call) => number}} columns
 */
function callTrees(fn, sums, { titles, cells, rank }) {
  const opened = new Set(state.paths.split('_').filter(Boolean));
  const toggle = (/** @type {string} */ path) => {
    if (!opened.delete(path)) opened.add(path);
    update({ paths: [...opened].join('_') });
  };
  const found = matching();

  /**
   * @param {Call[]} calls
   * @param {string} parent The path to them, as the address has it.
   * @param {number} depth
   * @returns {HTMLElement[]}
   */
  const level = (calls, parent, depth) => {
    const indented = (/** @type {Content[]} */ ...content) => {
      const made = span('call', ...content);
      made.style.paddingLeft = `${Math.min(depth, 14) * 10}px`;
      return made;
    };
    const ranked = calls.map((call) => ({ call, rank: rank(call) })).sort((a, b) => b.rank - a.rank);
    const showsAll = opened.has(`${parent}*`);
    const items = ranked.slice(0, showsAll ? Infinity : FIRST_CALLS).flatMap(({ call }) => {
      const path = `${parent}.${2 * call.fn + Number(call.inlined)}`;
      const [name, next] = [names[call.fn], call.next()];
      const isOpen = opened.has(path);
      const opener = element('button', { id: `open-${path}`, className: 'opener', onclick: () => toggle(path) });
      opener.setAttribute('aria-label', `The level beyond ${name}`);
      opener.setAttribute('aria-expanded', String(isOpen));
      opener.disabled = next.length === 0;
      const className = `name${found?.[call.fn] ? ' match' : ''}${call.inlined ? ' inlined' : ''}`;
      const link = element('button', { id: `go-${path}`, className, title: name, onclick: () => goToRow(call.fn) }, name);
      link.disabled = call.fn < FIRST_FUNCTION;
      const item = element('li', {}, ...cells(call), indented(opener, link));
      item.setAttribute('aria-level', String(depth + 1));
      return [item, ...(isOpen ? level(next, path, depth + 1) : [])];
    });
    if (ranked.length <= FIRST_CALLS) return items;
    const label = showsAll ? 'Show fewer' : `Show ${exact(ranked.length - FIRST_CALLS)} more`;
    const more = element('button', { id: `all-${parent}`, className: 'quiet', onclick: () => toggle(`${parent}*`) }, label);
    return [...items, element('li', {}, ...titles.map(() => span('')), indented(more))];
  };

  const list = (/** @type {string} */ id, /** @type {string} */ title, /** @type {Call[]} */ calls) => {
    const heading = element('h3', {}, ...titles.map((it) => span('', it)), span('call', title));
    const items = calls.length ? element('ul', {}, ...level(calls, id, 0)) : element('p', { className: 'muted' }, 'None.');
    return element('div', { id }, heading, items);
  };
  const lists = [list('callers', 'Called by', callersOf(fn, sums)), list('callees', 'Calls', calleesOf(fn, sums))];
  return element('div', { className: 'calls' }, ...lists);
}
