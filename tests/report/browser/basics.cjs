// The page's tables, graphs and themes, on hostile names and at scale; and speedscope.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const support = require('./support.cjs');
const { ROW, drag, drawn, exported, newPage, pointAt, report, rows, run, text, withPage } = support;

support.useChromium();

/**
 * @param {string} recording
 * @param {string} name
 */
const functionOf = (recording, name) => report(recording).functions.find((/** @type {{name: string}} */ it) => it.name === name);

test('the table has the known answers, and names are text', () =>
  withPage(exported('hostile'), async (page) => {
    const table = await rows(page);
    assert.deepEqual(table[0], ['hot', 'app', '60.0%', '60.0%', '600', '600 ms', '600,000', '1.2 M', '0', '2.00']);
    assert.deepEqual(table[1].slice(0, 4), ['touch', 'app', '20.0%', '20.0%']);
    assert.equal(table[2][0], '</script><script>window.hacked=1</script>');
    assert.match(await text(page, '#caveats'), /3 samples were lost.*<!--<img/);
    for (let row = 1; row <= table.length; row++) {
      await page.locator('tr.function').nth(row - 1).click();
      assert.match(await text(page, 'tr.detail'), /Called by/);
    }
  }));

test('the flame graph zooms, is searched, and takes any counter', () =>
  withPage(exported('hostile'), async (page) => {
    await pointAt(page, 0.7, 2);
    assert.match(await text(page, '#tip'), /^touch.*samples20.0%200/);
    await page.mouse.down();
    await page.mouse.up();
    await pointAt(page, 0.05, 2);
    assert.match(await text(page, '#tip'), /^touch/);
    await page.keyboard.press('Escape');
    await pointAt(page, 0.06, 2);
    assert.match(await text(page, '#tip'), /^hot/);

    await page.fill('#search', '/^(TOUCH|hot)$/');
    assert.equal(await text(page, '#matched'), '80.0%');
    await page.click('#weights >> text=page-faults');
    assert.equal(await text(page, '#matched'), '100.0%');
    await pointAt(page, 0.05, 2);
    assert.match(await text(page, '#tip'), /^touch/);

    await page.waitForURL(/weight=4/);
    await page.reload();
    await page.waitForSelector('body[data-ready]');
    assert.deepEqual((await rows(page)).map((row) => row[2]), ['100.0%', '0.0%']);
  }));

test('the timeline selects a range or a CPU, and the menu a thread', () =>
  withPage(exported('hostile'), async (page) => {
    const first = async () => (await rows(page))[0].slice(0, 3).join();
    await drag(page, 0.62, 0.78);
    assert.equal(await first(), 'touch,app,100.0%');
    await page.click('#range-zoom');
    await drag(page, 0, 0.5);
    await drawn(page);
    assert.match(`${await page.inputValue('#range-from')} ${await page.inputValue('#range-to')}`, /^0\.6(19|2)\d* 0\.(699|7)\d*$/);
    await page.click('#range-clear');
    assert.equal(await first(), 'hot,app,60.0%');

    await page.click('#timeline', { position: { x: 15, y: 4 * 32 + 3 + 14 + 6 } });
    assert.equal(await first(), 'touch,app,50.0%');
    await page.selectOption('#threads', 'tid-27');
    assert.equal(await first(), '__proto__,__proto__,100.0%');
  }));

test('the theme follows the system, and its button', () =>
  withPage(
    exported('empty'),
    async (page) => {
      const scheme = () => page.evaluate(() => getComputedStyle(document.body).colorScheme);
      assert.equal(await scheme(), 'dark');
      await page.click('#theme');
      assert.equal(await scheme(), 'light');
      assert.equal(await text(page, 'td.empty'), 'No functions to show.');
    },
    { colorScheme: 'dark' },
  ));

test('the page of a real recording agrees with the report', () =>
  withPage(exported('real'), async (page) => {
    const [{ name, self }] = report('real').functions;
    const [row] = await rows(page);
    assert.deepEqual([row[0], row[4]], [name, String(self)]);
    assert.ok((await text(page, '#threads')).includes('</script><b>'));
  }));

test('a crash heads the page', () =>
  withPage(exported('crash'), async (page) => {
    assert.match(await text(page, '#figures'), /^CommandfailedSIGSEGV/);
    assert.match(await text(page, '#caveats'), /^The command was killed by SIGSEGV/);
  }));

test('the page of a pprof profile agrees with the report, and has no timeline', () => {
  run('cp', 'cpu.pprof', 'go.rec');
  return withPage(exported('go'), async (page) => {
    const [row] = await rows(page);
    const { self } = functionOf('go', row[0]);
    assert.deepEqual([row[4], self], [String(self), report('go').functions[0].self]);
    assert.match(await text(page, '#figures'), /losses unknown/);
    assert.ok(await page.isHidden('#timeline'));
  });
});

test('500,000 samples, and the deepest stack to its end', () =>
  withPage(exported('large'), async (page) => {
    assert.deepEqual((await rows(page))[0].slice(0, 5), ['down', 'lib7', '20.0%', '20.0%', '100,000']);
    await page.$eval('#flame-view', (view) => {
      view.scrollTop = view.scrollHeight;
      view.scrollIntoView({ block: 'center' });
    });
    await drawn(page);
    const { height } = (await page.locator('#flame').boundingBox()) ?? assert.fail();
    await pointAt(page, 0.9, height / ROW - 1);
    assert.match(await text(page, '#tip'), /^down.*self 100,000/);
    await page.evaluate(() => scrollTo(0, 0));
    await drag(page, 0.25, 0.75);
    assert.match(await text(page, '#flame-hint'), /^250 s of cpu-clock/);
  }));

test('a diff has both runs and their difference', () => {
  run('cpuperf', 'diff', 'hostile.rec', 'slower.rec', '--html', 'diff.html');
  return withPage('diff.html', async (page) => {
    const table = await rows(page);
    assert.deepEqual(table[0], ['hot', 'app', '600 ms', '900 ms', '+300 ms', '+50.0%', '+300 ms']);
    assert.equal(table[1][5], 'within noise');
    await pointAt(page, 0.5, 2);
    assert.match(await text(page, '#tip'), /^hot.*600 ms → 900 ms/);
  });
});

/**
 * Each function's total, as speedscope's own table gives it.
 * @param {string} file
 */
async function speedscopeTotals(file) {
  const page = await newPage({ viewport: { width: 1400, height: 4000 } });
  await page.goto(pathToFileURL(require.resolve('speedscope/dist/release/index.html')).href);
  await page.setInputFiles('#file', file);
  await page.click('text=Sandwich');
  await page.waitForSelector('tr td');
  const table = await rows(page, 'tr:has(td)');
  await page.close();
  return new Map(table.map(([total, , name]) => [name, total.replace(/ \(.*/, '')]));
}

test('speedscope reads folded stacks and pprof', async () => {
  const folded = await speedscopeTotals(exported('hostile', 'folded'));
  assert.deepEqual(['main', 'hot', 'touch', 'größe 名前 🔥'].map((it) => folded.get(it)), ['1,000', '600', '200', '25']);
  const pprof = await speedscopeTotals(exported('hostile', 'pprof'));
  assert.deepEqual(['main', 'hot'].map((it) => pprof.get(it)), ['1.00s', '600.00ms']);
  const { total } = functionOf('real', 'spin');
  assert.equal((await speedscopeTotals(exported('real', 'folded'))).get('spin'), String(total));
});
