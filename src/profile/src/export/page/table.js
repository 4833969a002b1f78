// The table of functions.

// The function whose row is to get the focus once it is drawn.
let wantedRow = 0;

function goToRow(fn) {
  wantedRow = fn;
  update({ picked: fn, ...NOTHING_OPEN });
}

class FunctionTable {
  // `detail` gives what is shown under the row that is open.
  constructor(detail) {
    this.detail = detail;
    byId('more').onclick = () => {
      wantedRow = this.firstHidden;
      update({ rows: state.rows + 200 });
    };
  }

  // Each column is `{id, title, hint, essential, cell(fn), rank(fn)}`. A narrow screen has only the
  // essential ones and the one that is sorted by. `swatchOf` colours a function's library.
  show(present, columns, swatchOf) {
    const found = matching();
    const sorted = columns.find(({ id }) => id === state.sort);
    const rows = [];
    for (let fn = FIRST_FUNCTION; fn < names.length; fn++) {
      if (present(fn) && (!found || found[fn] || fn === state.picked)) rows.push([sorted.rank(fn), fn]);
    }
    const order = rows.sort((a, b) => b[0] - a[0]).map(([, fn]) => fn);
    const shown = order.filter((fn, place) => place < state.rows || fn === state.picked);
    this.firstHidden = order[state.rows];

    const classOf = (column) => (column.essential || column === sorted ? '' : 'optional');
    const heading = (column) => {
      const { id, title, hint = '' } = column;
      const button = element('button', { id: `sort-${id}`, title: hint, onclick: () => update({ sort: id }) }, title);
      const cell = element('th', { className: classOf(column) }, button);
      if (column === sorted) cell.setAttribute('aria-sort', 'descending');
      return cell;
    };
    const fixed = (title, className) => element('th', { className }, title);
    const across = { colSpan: columns.length + 2 };
    const row = (fn) => {
      const open = fn === state.picked;
      const toggle = () => update({ picked: open ? 0 : fn, ...NOTHING_OPEN });
      const made = element(
        'tr',
        { id: `function-${fn}`, className: 'function', tabIndex: 0 },
        element('td', { className: 'left wide', title: names[fn] }, span(found?.[fn] ? 'name match' : 'name', names[fn])),
        element('td', { className: 'left library name optional' }, swatchOf(fn), libraries[libraryOf[fn]]),
        ...columns.map((column) => element('td', { className: classOf(column) }, ...column.cell(fn))),
      );
      // Selecting a name to copy it ends in a click too.
      made.addEventListener('click', () => (getSelection().toString() && made.contains(getSelection().anchorNode)) || toggle());
      made.addEventListener('keydown', (event) => event.key === 'Enter' && toggle());
      made.setAttribute('aria-expanded', open);
      if (!open) return [made];
      return [made, element('tr', { className: 'detail' }, element('td', across, ...this.detail(fn)))];
    };

    const table = byId('functions');
    const empty = element('tr', {}, element('td', { className: 'empty', ...across }, 'No functions to show.'));
    const headings = [fixed('Function', 'left'), fixed('Library', 'left optional'), ...columns.map(heading)];
    refill(table.tHead, element('tr', {}, ...headings));
    refill(table.tBodies[0], ...(shown.length ? shown.flatMap(row) : [empty]));
    byId(`function-${wantedRow}`)?.focus();
    wantedRow = 0;
    byId('more').hidden = order.length === shown.length;
    byId('more').textContent = `Show more (${exact(order.length - shown.length)} left)`;
  }
}
