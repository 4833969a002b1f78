// Uses the HTML page, and speedscope, in Chromium. `.ci/exports` runs it, in a directory that has
// the recordings of `synthetic.rs` and a real `real.rec`.

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { after, before, test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { chromium } = require('playwright-core');

const run = (...command) => execFileSync(command[0], command.slice(1), { encoding: 'utf8', stdio: 'pipe' });
const report = (name) => JSON.parse(run('cpuperf', 'report', '--json', `${name}.rec`));
const ROW = 20;
const GUTTER = 118;

let browser;
before(async () => {
  const off = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'];
  const args = ['--no-first-run', ...off.map((feature) => `--disable-${feature}`)];
  browser = await chromium.launch({ executablePath: run('which', 'chromium').trim(), args });
});
after(() => browser.close());

function exported(name, format) {
  run('cpuperf', 'export', '--format', format, '-o', `${name}.${format}`, `${name}.rec`);
  return `${name}.${format}`;
}

// Opens `file`, runs `use`, and fails on any error in the page, request from it, or script in a name.
async function withPage(file, use, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1400 }, offline: true, ...options });
  page.setDefaultTimeout(120_000);
  const problems = [];
  const url = pathToFileURL(file).href;
  page.on('pageerror', (error) => problems.push(error.stack));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(url);
  await page.waitForSelector('body[data-ready]');
  await use(page);
  assert.deepEqual(problems, []);
  assert.equal(await page.evaluate(() => window.hacked ?? document.images.length), 0);
  await page.close();
}

const drawn = (page) => page.evaluate(() => new Promise(requestAnimationFrame));

async function text(page, selector) {
  await drawn(page);
  return page.textContent(selector);
}

async function rows(page) {
  await drawn(page);
  return page.$$eval('tr.function', (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
}

// Moves the mouse to a share of the flame graph's width, in one of its rows.
async function pointAt(page, share, row) {
  await drawn(page);
  const { x, y, width } = await page.locator('#flame').boundingBox();
  await page.mouse.move(x + share * width, y + (row + 0.5) * ROW);
}

async function drag(page, from, to) {
  const { x, y, width } = await page.locator('#timeline').boundingBox();
  const at = (share) => [x + GUTTER + share * (width - GUTTER), y + 10];
  await page.mouse.move(...at(from));
  await page.mouse.down();
  await page.mouse.move(...at(to));
  await page.mouse.up();
}

test('the table has the known answers, and names are text', () =>
  withPage(exported('hostile', 'html'), async (page) => {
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
  withPage(exported('hostile', 'html'), async (page) => {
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

test('the keyboard reaches the boxes', () =>
  withPage(exported('hostile', 'html'), async (page) => {
    await page.focus('#flame-view');
    for (const key of ['ArrowDown', 'ArrowDown', 'ArrowRight']) await page.keyboard.press(key);
    assert.match(await text(page, '#tip'), /^touch/);
  }));

test('the timeline selects a range or a CPU, and the menu a thread', () =>
  withPage(exported('hostile', 'html'), async (page) => {
    const first = async () => (await rows(page))[0].slice(0, 3).join();
    await drag(page, 0.62, 0.78);
    assert.equal(await first(), 'touch,app,100.0%');
    await page.click('#range-zoom');
    await drag(page, 0, 0.5);
    assert.match(await text(page, '#range'), /^0\.62\d s to 0\.70\d s/);
    await page.click('#range-clear');
    assert.equal(await first(), 'hot,app,60.0%');

    await page.click('#timeline', { position: { x: 15, y: 4 * 32 + 3 + 14 + 6 } });
    assert.equal(await first(), 'touch,app,50.0%');
    await page.selectOption('select', '8');
    assert.equal(await first(), '__proto__,__proto__,100.0%');
  }));

test('the theme follows the system, and its button', () =>
  withPage(
    exported('empty', 'html'),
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
  withPage(exported('real', 'html'), async (page) => {
    const [{ name, self }] = report('real').functions;
    const [row] = await rows(page);
    assert.deepEqual([row[0], row[4]], [name, String(self)]);
    assert.ok((await text(page, 'select')).includes('</script><b>'));
  }));

test('a crash heads the page', () =>
  withPage(exported('crash', 'html'), async (page) => {
    assert.match(await text(page, '#figures'), /^CommandfailedSIGSEGV/);
    assert.match(await text(page, '#caveats'), /^The command was killed by SIGSEGV/);
  }));

test('the page of a pprof profile agrees with the report, and has no timeline', () => {
  run('cp', 'cpu.pprof', 'go.rec');
  return withPage(exported('go', 'html'), async (page) => {
    const [row] = await rows(page);
    const { self } = report('go').functions.find(({ name }) => name === row[0]);
    assert.deepEqual([row[4], self], [String(self), report('go').functions[0].self]);
    assert.match(await text(page, '#figures'), /losses unknown/);
    assert.ok(await page.isHidden('#timeline'));
  });
});

test('500,000 samples, and the deepest stack to its end', () =>
  withPage(exported('large', 'html'), async (page) => {
    assert.deepEqual((await rows(page))[0].slice(0, 5), ['down', 'lib7', '20.0%', '20.0%', '100,000']);
    await page.$eval('#flame-view', (view) => {
      view.scrollTop = view.scrollHeight;
      view.scrollIntoView({ block: 'center' });
    });
    await drawn(page);
    const { height } = await page.locator('#flame').boundingBox();
    await pointAt(page, 0.9, height / ROW - 1);
    assert.match(await text(page, '#tip'), /^down.*self 100,000/);
    await page.evaluate(() => scrollTo(0, 0));
    await drag(page, 0.25, 0.75);
    assert.match(await text(page, '#flame-hint'), /^250 s of cpu-clock/);
  }));

test('the differential flame graph colours only what changed', () => {
  run('cpuperf', 'diff', 'hostile.rec', 'slower.rec', '--html', 'diff.html');
  return withPage('diff.html', async (page) => {
    const table = await rows(page);
    assert.deepEqual(table[0], ['hot', 'app', '600 ms', '900 ms', '+300 ms', '+50.0%', '+300 ms']);
    assert.equal(table[1][5], 'within noise');
    const redness = (share) =>
      page.$eval('#flame', (canvas, share) => {
        const [red, , blue] = canvas.getContext('2d').getImageData(share * canvas.width, 50, 1, 1).data;
        return red - blue;
      }, share);
    assert.ok((await redness(0.5)) > 60 && (await redness(0.78)) < 15);
    await pointAt(page, 0.5, 2);
    assert.match(await text(page, '#tip'), /^hot.*600 ms → 900 ms/);
    await page.click('text=Hide noise');
    assert.deepEqual((await rows(page)).map((row) => row[0]), ['hot', 'main']);
  });
});

// Each function's total, as speedscope's own table gives it.
async function speedscopeTotals(file) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 4000 }, offline: true });
  await page.goto(pathToFileURL(require.resolve('speedscope/dist/release/index.html')).href);
  await page.setInputFiles('#file', file);
  await page.click('text=Sandwich');
  await page.waitForSelector('tr td');
  const cells = (row) => [row.cells[2].textContent, row.cells[0].textContent.replace(/ \(.*/, '')];
  const totals = await Promise.all((await page.$$('tr:has(td)')).map((row) => row.evaluate(cells)));
  await page.close();
  return new Map(totals);
}

test('speedscope reads folded stacks and pprof', async () => {
  const folded = await speedscopeTotals(exported('hostile', 'folded'));
  assert.deepEqual(['main', 'hot', 'touch', 'größe 名前 🔥'].map((it) => folded.get(it)), ['1,000', '600', '200', '25']);
  const pprof = await speedscopeTotals(exported('hostile', 'pprof'));
  assert.deepEqual(['main', 'hot'].map((it) => pprof.get(it)), ['1.00s', '600.00ms']);
  const { total } = report('real').functions.find(({ name }) => name === 'spin');
  assert.equal((await speedscopeTotals(exported('real', 'folded'))).get('spin'), String(total));
});
