// One function's self cost by source line and by instruction, as `cpuperf annotate` gives it.

const listings = new Map(numbers.listings.map((listing) => [listing.function + FIRST_FUNCTION, listing]));
const siteCount = numbers.listings.reduce((sum, { sites }) => sum + sites.length, 1);
const sumSites = cached((/** @type {string} */ key) => ({ key, columns: sumSelected(samples.site, siteCount) }));

/**
 * The selected weight of each line and each instruction of `listing`.
 * @param {Listing} listing
 */
function listingSums({ lines, instructions, sites, firstSite }) {
  const bySite = sumSites(selectionKey()).columns[state.weight];
  const [byLine, byInstruction] = [lines, instructions].map((list) => new Float64Array(list.length));
  sites.forEach(([line, instruction], index) => {
    byLine[line] += bySite[firstSite + index];
    if (instruction !== null) byInstruction[instruction] += bySite[firstSite + index];
  });
  return { byLine, byInstruction, whole: byLine.reduce((sum, part) => sum + part, 0) };
}

/**
 * A row of either pane, shaded by its share.
 * @param {number} part
 * @param {number} whole
 * @param {Content[]} cells
 */
function listingRow(part, whole, ...cells) {
  const share = part > 0 ? figure(part * chosenWeight().scale, percent(part, whole)) : span('');
  const row = element('li', {}, share, ...cells);
  row.style.setProperty('--heat', String(Math.sqrt(part / whole || 0)));
  return row;
}

/**
 * @param {Listing} listing
 * @param {number} index
 */
function placeOfLine({ files, lines }, index) {
  const [file, number] = lines[index];
  return file === null ? 'no line information' : `${files[file].split('/').at(-1)}${number ? `:${number}` : ''}`;
}

/**
 * @param {Listing} listing
 * @param {ReturnType<typeof listingSums>} sums
 */
function sourceRows({ files, lines, instructions }, { byLine, whole }) {
  const hasCode = new Set(instructions.map(([, , , line]) => line));
  // Without its text, a line that has no samples says nothing.
  const shown = [...lines.keys()].filter((index) => byLine[index] > 0 || (lines[index][3] !== null && hasCode.has(index)));
  return shown.flatMap((index, place) => {
    const [file, number, fn, text] = lines[index];
    const onclick = () => update({ line: state.line === index ? -1 : index });
    const className = text === null ? 'muted' : '';
    const button = element('button', { id: `line-${index}`, title: fn, className, onclick }, text ?? fn);
    button.setAttribute('aria-pressed', String(state.line === index));
    const row = listingRow(byLine[index], whole, span('number', number ? String(number) : ''), button);
    row.classList.toggle('chosen', state.line === index);
    const isFirst = place === 0 || lines[shown[place - 1]][0] !== file;
    return isFirst ? [element('li', { className: 'file' }, file === null ? 'no line information' : files[file]), row] : [row];
  });
}

/**
 * @param {Listing} listing
 * @param {ReturnType<typeof listingSums>} sums
 */
function assemblyRows(listing, { byInstruction, whole }) {
  const { lines, instructions, length } = listing;
  const loopDepth = instructions.reduce((most, [, , , , , loops]) => Math.max(most, loops.length), 0);
  const omitted = (/** @type {number} */ count) =>
    count > 0 ? [element('li', { className: 'file' }, `⋯ ${plural(count, 'instruction')} with no samples`)] : [];
  const rows = instructions.flatMap(([index, address, text, line, inlined, loops], place) => {
    const [previous = -1, , , previousLine] = instructions[place - 1] ?? [];
    const code = span('', span('loops', loops.padEnd(loopDepth)), text);
    const row = listingRow(byInstruction[place], whole, span('number', address), code);
    row.classList.toggle('chosen', state.line === line);
    if ((line === previousLine && index === previous + 1) || listing.files.length === 0) return [...omitted(index - previous - 1), row];
    const origin = [placeOfLine(listing, line), inlined.includes(lines[line][2]) && `in ${lines[line][2]}`, lines[line][3]?.trim()];
    const heading = element('li', { className: 'origin', title: inlined.join(' → ') }, origin.filter(Boolean).join('  '));
    return [...omitted(index - previous - 1), heading, row];
  });
  return [...rows, ...omitted(length - (instructions.at(-1)?.[0] ?? -1) - 1)];
}

/** @param {number} fn */
function whyNoListing(fn) {
  const { own } = sumFunctions(selected(), 0)[state.weight];
  if (own[fn] > 0) return 'The page has the code of only the hottest functions. “cpuperf annotate” has that of any.';
  const isInlined = tree.fn.some((it, node) => it === fn && tree.inlined[node]);
  return isInlined
    ? 'It was inlined, so its lines and instructions are in the code of its callers.'
    : 'Nothing fell in the function itself, only in what it calls.';
}

/** @param {number} fn */
function listingView(fn) {
  const listing = listings.get(fn);
  const note = (/** @type {string} */ text, className = 'muted') => element('p', { className }, text);
  if (!listing) return element('div', { id: 'listing' }, note(whyNoListing(fn)));
  const [sums, weight] = [listingSums(listing), chosenWeight()];
  const pane = (/** @type {string} */ id, /** @type {string} */ title, /** @type {HTMLElement[]} */ rows) => {
    const list = element('ol', { id, tabIndex: 0, ariaLabel: title }, ...rows);
    return rows.length ? element('div', {}, element('h3', {}, title), list) : null;
  };
  const lacksSource = !words.hasSource && listing.files.length > 0;
  return element(
    'div',
    { id: 'listing' },
    note(`Shares of the function’s own ${shown(sums.whole, weight)} ${weight.unit ? 'of ' : ''}${weight.name}. ${words.skids[weight.column]}.`),
    ...listing.notes.map((text) => note(text, 'warn')),
    lacksSource ? note('The page has no source text. “cpuperf export --with-source” adds it.') : null,
    element('div', { className: 'panes' }, pane('lines', 'Source', sourceRows(listing, sums)), pane('instructions', 'Assembly', assemblyRows(listing, sums))),
  );
}

/** For each pane: how far it is scrolled, and in which view it was last moved to a row. */
const paneScrolls = new Map(['lines', 'instructions'].map((id) => [id, { top: 0, view: '' }]));

/** Each pane opens at its hottest row, of the chosen line if there is one. Otherwise it stays where it was. */
function scrollListing() {
  for (const [id, scroll] of paneScrolls) {
    const pane = document.getElementById(id);
    const view = pane ? [state.picked, state.weight, id === 'instructions' && state.line].join() : '';
    if (pane && view !== scroll.view) {
      const rows = /** @type {HTMLElement[]} */ ([...(pane.querySelector('.chosen') ? pane.querySelectorAll('.chosen') : pane.children)]);
      const heat = (/** @type {HTMLElement} */ row) => Number(row.style.getPropertyValue('--heat'));
      scroll.top = rows.reduce((hottest, row) => (heat(row) > heat(hottest) ? row : hottest)).offsetTop - pane.clientHeight / 2;
    }
    scroll.view = view;
    pane?.scrollTo({ top: scroll.top });
    pane?.addEventListener('scroll', () => pane.isConnected && (scroll.top = pane.scrollTop));
  }
}
