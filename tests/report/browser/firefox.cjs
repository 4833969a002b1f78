// A shorter tour, in Debian's Firefox. Playwright needs a build of its own, so Puppeteer drives it.

const assert = require('node:assert/strict');
const { after, before, test } = require('node:test');
const { pathToFileURL } = require('node:url');
const puppeteer = require('puppeteer-core');
const { assertSameCalls, assertSameTable } = require('./compare.cjs');
const { drag, exported, navigate, pointAt, pointIn, rows, run, text } = require('./support.cjs');

/** @type {import('puppeteer-core').Browser} */
let browser;
before(async () => {
  browser = await puppeteer.launch({ browser: 'firefox', executablePath: run('which', 'firefox-esr').trim(), timeout: 120_000 });
});
after(() => browser.close());

/**
 * @param {string} file
 * @param {(page: import('playwright-core').Page) => Promise<unknown>} use It may call what both drivers have.
 */
async function withPage(file, use) {
  const page = await browser.newPage();
  /** @type {unknown[]} */
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  page.setDefaultTimeout(120_000);
  await page.setViewport({ width: 1400, height: 1400 });
  await page.goto(pathToFileURL(file).href);
  await page.waitForSelector('body[data-ready]');
  await use(/** @type {never} */ (page));
  assert.deepEqual(errors, []);
  await page.close();
}

test("the figures are the report's", () =>
  withPage(exported('tangled-arm64'), async (page) => {
    const selection = { view: { threads: 'name-worker', from: '0.1' }, options: ['-t', 'worker', '--time', '0.1..'] };
    await assertSameTable(page, 'tangled-arm64', selection);
    assert.ok((await assertSameCalls(page, 'tangled-arm64', selection, 'tangled::descend', 'instructions')) > 5);
  }));

test('the mouse, the keyboard and Back work', () =>
  withPage(exported('hostile'), async (page) => {
    await pointAt(page, 0.7, 2);
    assert.match(await text(page, '#tip'), /^touch.*samples20.0%200/);
    await drag(page, 0.62, 0.78);
    assert.equal((await rows(page))[0][0], 'touch');
    await navigate(page, 'history.back()');
    await page.focus('tr.function');
    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    assert.deepEqual(await rows(page, '#callers li'), [['20.0%', '20.0%', 'main']]);
    await page.keyboard.type('//(/');
    assert.match(await text(page, '#matched'), /^bad regex: ./);
  }));

test('a wait opens, and a diff draws', async () => {
  await withPage(exported('lanes'), async (page) => {
    await page.mouse.click(...(await pointIn(page, '#lane-tid-10', 0.5, 10)));
    assert.equal(await text(page, '#wait h3'), 'blocked: futex for 800 ms, in take_lock');
  });
  run('cpuperf', 'diff', 'hostile.rec', 'slower.rec', '--html', 'slower.html');
  await withPage('slower.html', async (page) => assert.equal((await rows(page))[0][5], '+50.0%'));
});
