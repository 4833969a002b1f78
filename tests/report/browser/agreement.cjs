// The page computes its figures in JavaScript. These hold them to the report's.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const { test } = require('node:test');
const { assertSameCalls, assertSameCode, assertSameTable } = require('./compare.cjs');
const { exported, openRow, report, text, useChromium, withPage } = require('./support.cjs');

useChromium();

/**
 * The whole of a recording, a part of its time, its busiest CPU and its busiest threads' name.
 * @param {string} name
 * @returns {import('./compare.cjs').Selection[]}
 */
function selections(name) {
  const { duration, rows: [{ name: cpu }] } = report(name, '--by', 'cpu');
  const [from, to] = [0.05, 0.55].map((share) => (share * duration).toFixed(6));
  const thread = report(name, '--by', 'thread').rows[0].name.replace(/ \(\d+\)$/, '');
  const threads = thread === 'worker' ? 'name-worker' : 'all';
  return [
    { view: { threads: 'all' }, options: [] },
    { view: { threads: 'all', inline: '1', from, to }, options: ['--inline', '--time', `${from}..${to}`] },
    { view: { threads, cpu }, options: ['-C', cpu, ...(threads === 'all' ? [] : ['-t', thread])] },
  ];
}

const TANGLED = ['tangled::descend', 'tangled::odd', 'tangled::mix', 'tangled::branch'];
/** @type {[recording: string, what: string, functions: string[], counters: string[]][]} */
const CASES = [
  ['tangled', 'inlined and recursive Rust', TANGLED, ['cpu-clock', 'samples']],
  ['tangled-arm64', 'the same on an Arm PMU', TANGLED, ['cycles', 'instructions']],
  ['python', 'recursive Python', ['_PyEval_EvalFrameDefault'], ['cpu-clock']],
];

for (const [name, what, functions, counters] of CASES) {
  test(`tables, callers and callees are the report's: ${what}`, (context) =>
    withPage(exported(name), async (page) => {
      let compared = 0;
      for (const selection of selections(name)) {
        await assertSameTable(page, name, selection);
        /** @type {{name: string}[]} */
        const present = report(name, ...selection.options).functions;
        for (const [index, fn] of functions.filter((it) => present.some(({ name }) => name === it)).entries()) {
          compared += await assertSameCalls(page, name, selection, fn, counters[index % counters.length]);
        }
      }
      assert.ok(compared > 10, `${compared} nodes`);
      context.diagnostic(`${compared} callers and callees`);
    }));
}

test("lines and instructions are annotate's, and source text is there only if asked for", async () => {
  const [whole, , filtered] = selections('tangled');
  await withPage(exported('tangled'), async (page) => {
    for (const selection of [whole, filtered]) await assertSameCode(page, 'tangled', selection, 'tangled::descend');
    assert.match(await text(page, '#listing'), /is a timer.*no source text/);
    assert.doesNotMatch(await text(page, '#listing'), /black_box\(/);
  });
  const { stderr } = spawnSync('cpuperf', ['export', 'tangled.rec', '--with-source', '-o', 'source.html'], { encoding: 'utf8' });
  assert.match(stderr, /^The page has lines from these files:\n( {2}.*\n)* {2}\/.*\/tangled\.rs\n/);
  await withPage('source.html#tab=code', async (page) => {
    await openRow(page, 'tangled::divide');
    await page.click('#lines >> text=(3..20).fold(value');
    await page.waitForSelector('#instructions .chosen');
    assert.match((await page.locator('#instructions .chosen').allTextContents()).join(), /div/);
    const isInView = (/** @type {Element} */ pane) =>
      [...pane.querySelectorAll('.chosen data')].some((it) => it.getBoundingClientRect().bottom < pane.getBoundingClientRect().bottom);
    assert.ok(await page.$eval('#instructions', isInView));
  });
});

test('a range cuts a wait as the report does', () =>
  withPage(exported('lanes'), async (page) => {
    const selection = { view: { threads: 'all', from: '0.050001', to: '0.925' }, options: ['--time', '0.050001..0.925'] };
    await assertSameTable(page, 'lanes', selection);
    assert.equal(await assertSameCalls(page, 'lanes', selection, 'take_lock', 'blocked'), 5);
  }));

test('the page of a filtered export has the filtered report', () => {
  const options = ['--focus', 'tangled::odd', '--time', '0.1..0.4'];
  return withPage(exported('tangled-arm64', 'html', ...options), async (page) => {
    await assertSameTable(page, 'tangled-arm64', { view: {}, options });
    assert.match((await page.textContent('#caveats')) ?? '', /^This page has only what .*--focus/);
    assert.equal(await page.inputValue('#range-to'), '0.4');
  });
});
