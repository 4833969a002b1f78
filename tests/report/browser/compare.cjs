// Reads exact figures off the page, and holds them to the JSON of `report` and `annotate`.

const assert = require('node:assert/strict');
const { drawn, paste, report, run } = require('./support.cjs');

/** @typedef {import('playwright-core').Page} Page */
/** @typedef {Record<string, {self: number | null, total: number | null}>} Pairs */
/** @typedef {{name: string, library: string, self: number, total: number, counters: Pairs, metrics?: Pairs}} Entry */
/** @typedef {{view: Record<string, string>, options: string[]}} Selection The same, for the page and for `report`. */

const LEVELS = 4;

/** @param {number | null | undefined} value */
const rounded = (value) => (Number.isFinite(value) ? Number(value?.toPrecision(12)) : null);

/**
 * Every function's every counter and metric, of self and of total.
 * @param {Page} page
 * @param {string} name
 * @param {Selection} selection
 */
async function assertSameTable(page, name, { view, options }) {
  /** @type {Entry[]} */
  const functions = report(name, ...options).functions;
  assert.ok(functions.length > 0, `${options} selects something`);
  for (const part of /** @type {const} */ (['self', 'total'])) {
    await paste(page, { ...view, sort: part, rows: '1000000' });
    const [titles, ...shown] = await page.$$eval('#functions tr', (rows) =>
      rows.map((row) => [...row.children].map((cell) => cell.querySelector('data')?.value ?? cell.textContent ?? '')),
    );
    const ours = shown.map(([name, library, , , ...cells]) => [name, library, ...cells.map((it) => rounded(Number(it)))]);
    const theirs = functions.map((it) => {
      const of = (/** @type {string} */ title) => (it.counters[title] ?? it.metrics?.[title] ?? it)[part];
      return [it.name, it.library, ...titles.slice(4).map((title) => rounded(of(title)))];
    });
    assert.deepEqual(titles.slice(4).sort(), Object.keys({ samples: 0, ...functions[0].counters, ...functions[0].metrics }).sort());
    assert.deepEqual(ours.sort(), theirs.sort(), `${part} with ${options}`);
  }
}

/**
 * Lines such as `caller < its caller: self total`, from a list that is depth first.
 * @param {{depth: number, name: string, inlined: boolean, self: number, total: number}[]} nodes
 */
function paths(nodes) {
  /** @type {string[]} */
  const path = [];
  const lines = nodes.map(({ depth, name, inlined, self, total }) => {
    path.splice(depth - 1, Infinity, inlined ? `${name} (inlined)` : name);
    return `${path.join(' / ')}: ${self} ${total}`;
  });
  return lines.sort();
}

/**
 * @param {Page} page
 * @param {Record<string, string>} view
 * @param {string} fn
 * @param {string} counter
 */
async function openFunction(page, view, fn, counter) {
  await paste(page, { ...view, search: fn, rows: '1000' });
  await page.evaluate(
    ([fn, counter]) => {
      [...document.querySelectorAll('button')].find((it) => it.id.startsWith('weight-') && it.textContent === counter)?.click();
      [...document.querySelectorAll('td')].find((it) => it.title === fn)?.click();
    },
    [fn, counter],
  );
  await drawn(page);
}

/**
 * The callers and the callees of `fn`, to `LEVELS` levels, in `counter`.
 * @param {Page} page
 * @param {string} name
 * @param {Selection} selection
 * @param {string} fn
 * @param {string} counter
 * @returns {Promise<number>} How many nodes were compared.
 */
async function assertSameCalls(page, name, { view, options }, fn, counter) {
  await openFunction(page, view, fn, counter);
  const closed = [...Array(LEVELS - 1).keys()].map((it) => `[aria-level="${it + 1}"] [aria-expanded="false"]:enabled`);
  for (let isOpening = true; isOpening; ) {
    await drawn(page);
    isOpening = await page.$$eval(`.calls .quiet, .calls :is(${closed})`, (/** @type {HTMLElement[]} */ buttons) => {
      const wanted = buttons.filter((it) => it.textContent !== 'Show fewer');
      wanted.forEach((it) => it.click());
      return wanted.length > 0;
    });
  }

  let compared = 0;
  for (const direction of ['callers', 'callees']) {
    const ours = await page.$$eval(`#${direction} li[aria-level]`, (items) =>
      items.map((item) => {
        const [self, total] = [...item.querySelectorAll('data')].map((it) => Number(it.value));
        const [depth, inlined] = [Number(item.ariaLevel), item.querySelector('.inlined') !== null];
        return { depth, name: item.querySelector('.name')?.textContent ?? '', inlined, self, total };
      }),
    );
    /** @type {(Entry & {depth: number, inlined: boolean})[]} */
    const tree = report(name, `--${direction}`, fn, ...options).tree;
    const theirs = tree.map((it) => {
      const { self, total } = it.counters[counter] ?? it;
      return { ...it, self: Number(self), total: Number(total) };
    });
    const expected = paths(theirs.filter(({ depth, total }) => depth > 0 && depth <= LEVELS && total > 0));
    assert.deepEqual(paths(ours), expected, `${direction} of ${fn} in ${counter}, with ${options}`);
    compared += expected.length;
  }
  return compared;
}

/**
 * The samples of each line and instruction of `fn`.
 * @param {Page} page
 * @param {string} name
 * @param {Selection} selection
 * @param {string} fn
 */
async function assertSameCode(page, name, { view, options }, fn) {
  await openFunction(page, { ...view, tab: 'code' }, fn, 'samples');
  const sampled = (/** @type {string} */ pane) =>
    page.$$eval(`${pane} li:has(data)`, (rows) =>
      rows.map((row) => [row.children[1].textContent, row.querySelector('data')?.value, row.children[2].lastChild?.textContent ?? '']),
    );
  /** @type {{lines: {line: number, self: number}[], instructions: {address: number | string, text: string, self: number}[]}} */
  const { lines, instructions } = JSON.parse(run('cpuperf', 'annotate', '--json', fn, `${name}.rec`, ...options));
  const expected = instructions.filter((it) => it.self > 0).map((it) => [BigInt(it.address).toString(16), `${it.self}`, it.text]);
  assert.ok(expected.length > 1, `${fn} has samples`);
  assert.deepEqual(await sampled('#instructions'), expected);
  const ours = (await sampled('#lines')).map(([line, self]) => [Number(line), Number(self)]);
  assert.deepEqual(ours, lines.filter((it) => it.self > 0).map((it) => [it.line ?? 0, it.self]));
}

module.exports = { assertSameCalls, assertSameCode, assertSameTable };
