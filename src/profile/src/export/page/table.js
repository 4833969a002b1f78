// The table of functions.

class FunctionTable {
  limit = 15;
  sortedBy;

  // `detail` gives what is shown under the row that is picked.
  constructor(sortedBy, detail) {
    Object.assign(this, { sortedBy, detail });
    byId('more').onclick = () => {
      this.limit += 200;
      update();
    };
  }

  // Each column is `{id, title, hint, cell(fn), rank(fn)}`. `swatchOf` colours a function's library.
  show(present, columns, swatchOf) {
    const found = matching(state.search);
    const sorted = columns.find(({ id }) => id === this.sortedBy);
    const rows = [];
    for (let fn = FIRST_FUNCTION; fn < names.length; fn++) {
      if (present(fn) && (!found || found[fn] || fn === state.picked)) rows.push([sorted.rank(fn), fn]);
    }
    const order = rows.sort((a, b) => b[0] - a[0]).map(([, fn]) => fn);
    const shown = order.filter((fn, place) => place < this.limit || fn === state.picked);

    const heading = ({ id, title, hint = '' }) => {
      const onclick = () => update(void (this.sortedBy = id));
      const cell = element('th', {}, element('button', { id: `sort-${id}`, title: hint, onclick }, title));
      if (id === this.sortedBy) cell.setAttribute('aria-sort', 'descending');
      return cell;
    };
    const fixed = (title) => element('th', { className: 'left' }, element('button', { disabled: true }, title));
    const span = { colSpan: columns.length + 2 };
    const row = (fn) => {
      const open = fn === state.picked;
      const toggle = () => update({ picked: open ? 0 : fn });
      const made = element(
        'tr',
        { id: `function-${fn}`, className: 'function', tabIndex: 0, onclick: toggle },
        element('td', { className: 'left wide name', title: names[fn] }, names[fn]),
        element('td', { className: 'left library name' }, swatchOf(fn), libraries[libraryOf[fn]]),
        ...columns.map(({ cell }) => element('td', {}, ...cell(fn))),
      );
      made.onkeydown = (event) => event.key === 'Enter' && toggle();
      made.setAttribute('aria-expanded', open);
      if (!open) return [made];
      return [made, element('tr', { className: 'detail' }, element('td', span, ...this.detail(fn)))];
    };

    const table = byId('functions');
    const focused = table.contains(document.activeElement) && document.activeElement.id;
    const empty = element('tr', {}, element('td', { className: 'empty', ...span }, 'No functions to show.'));
    table.tHead.replaceChildren(element('tr', {}, fixed('Function'), fixed('Library'), ...columns.map(heading)));
    table.tBodies[0].replaceChildren(...(shown.length ? shown.flatMap(row) : [empty]));
    if (focused) byId(focused)?.focus({ preventScroll: true });
    byId('more').hidden = order.length === shown.length;
    byId('more').textContent = `Show more (${exact(order.length - shown.length)} left)`;
  }
}

// The callers and callees of `fn`, each with its share of the whole of `total`.
function neighbourLists(fn, total) {
  const item = ([other, weight]) => {
    const onclick = () => other >= FIRST_FUNCTION && update({ picked: other });
    const button = element('button', { className: 'name', title: names[other], onclick }, names[other]);
    return element('li', {}, span('', percent(weight, total[0])), button);
  };
  const list = (title, entries) => {
    const rest = entries.length > 8 ? `and ${exact(entries.length - 8)} more` : entries.length ? '' : 'none';
    const items = element('ul', {}, ...entries.slice(0, 8).map(item));
    return element('div', {}, element('h3', {}, title), items, span('muted', rest));
  };
  const [callers, callees] = neighbours(fn, total);
  return element('div', { className: 'neighbours' }, list('Called by', callers), list('Calls', callees));
}

function checkbox(label, title, key) {
  const box = element('input', { type: 'checkbox', onchange: () => update({ [key]: Number(box.checked) }) });
  byId('table-options').append(element('label', { title }, box, label));
  return () => (box.checked = state[key] === 1);
}
