// What the browser's tests share. `.ci/exports` runs them, in a directory that has their recordings.

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { after, before } = require('node:test');
const { pathToFileURL } = require('node:url');
const { chromium } = require('playwright-core');

/** @typedef {import('playwright-core').Page} Page */

/** The height of a row of the flame graph. */
const ROW = 20;

/** @param {string[]} command */
const run = (...command) =>
  execFileSync(command[0], command.slice(1), { encoding: 'utf8', stdio: 'pipe', maxBuffer: 1 << 28 });

/**
 * @param {string} name A recording, without `.rec`.
 * @param {string[]} options
 */
const report = (name, ...options) => JSON.parse(run('cpuperf', 'report', '--json', `${name}.rec`, ...options));

/**
 * @param {string} name
 * @param {string[]} options
 */
function exported(name, format = 'html', ...options) {
  const file = `${[name, ...options].join('').replaceAll('/', '')}.${format}`;
  if (!existsSync(file)) run('cpuperf', 'export', '--format', format, '-o', file, `${name}.rec`, ...options);
  return file;
}

/** @type {import('playwright-core').Browser} */
let browser;

/** Has Debian's Chromium run while the tests of one file do. */
function useChromium() {
  const off = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'];
  const args = ['--no-first-run', ...off.map((feature) => `--disable-${feature}`)];
  before(async () => void (browser = await chromium.launch({ executablePath: run('which', 'chromium').trim(), args })));
  after(() => browser.close());
}

/** @param {import('playwright-core').BrowserContextOptions} options */
async function newPage(options) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1400 }, offline: true, ...options });
  page.setDefaultTimeout(Number(process.env.BROWSER_TIMEOUT ?? 120_000));
  return page;
}

/**
 * Opens `file`, runs `use`, and fails on any error in the page, request from it, or script in a name.
 * @param {string} file It may end in `#` and a view.
 * @param {(page: Page) => Promise<unknown>} use
 * @param {import('playwright-core').BrowserContextOptions} options
 */
async function withPage(file, use, options = {}) {
  const page = await newPage(options);
  /** @type {unknown[]} */
  const problems = [];
  const [path, view] = file.split('#');
  const url = pathToFileURL(path).href;
  page.on('pageerror', (error) => problems.push(error.stack));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(view ? `${url}#${view}` : url);
  await page.waitForSelector('body[data-ready]');
  await use(page);
  assert.deepEqual(problems, []);
  assert.equal(await page.evaluate(() => Reflect.get(window, 'hacked') ?? document.images.length), 0);
  await page.close();
}

/** @param {Page} page */
const drawn = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => done(null))));

/**
 * Runs `script` in the page, and waits for the view that the new address names.
 * @param {Page} page
 * @param {string} script
 */
async function navigate(page, script) {
  await page.evaluate(`new Promise((done) => { addEventListener('hashchange', () => done(), { once: true }); ${script}; })`);
  await drawn(page);
}

/**
 * As if the address were pasted.
 * @param {Page} page
 * @param {Record<string, string>} view
 */
const paste = (page, view) => navigate(page, `location.hash = ${JSON.stringify(String(new URLSearchParams(view)))}`);

/**
 * @param {Page} page
 * @param {string} selector
 */
async function text(page, selector) {
  await drawn(page);
  return page.$eval(selector, (it) => it.textContent ?? '');
}

/**
 * The text of each child of each element that `selector` finds.
 * @param {Page} page
 */
async function rows(page, selector = 'tr.function') {
  await drawn(page);
  return page.$$eval(selector, (all) => all.map((row) => [...row.children].map((cell) => cell.textContent ?? '')));
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function openRow(page, name) {
  await page.locator('tr.function').filter({ has: page.getByTitle(name, { exact: true }) }).click();
  await drawn(page);
}

/**
 * A point at a share of an element's width, and so many pixels below its top.
 * @param {Page} page
 * @param {string} selector
 * @param {number} share
 * @param {number} down
 * @returns {Promise<[number, number]>}
 */
async function pointIn(page, selector, share, down) {
  await drawn(page);
  const { x, y, width, gutter } = await page.$eval(selector, (it) => {
    const { x, y, width } = it.getBoundingClientRect();
    return { x, y, width, gutter: it.id === 'timeline' ? parseFloat(getComputedStyle(it).getPropertyValue('--gutter')) : 0 };
  });
  return [x + gutter + share * (width - gutter), y + down];
}

/**
 * Moves the mouse to a share of the flame graph's width, in one of its rows.
 * @param {Page} page
 * @param {number} share
 * @param {number} row
 */
const pointAt = async (page, share, row) => page.mouse.move(...(await pointIn(page, '#flame', share, (row + 0.5) * ROW)));

/**
 * @param {Page} page
 * @param {number} from A share of the timeline's width.
 * @param {number} to
 */
async function drag(page, from, to) {
  await page.mouse.move(...(await pointIn(page, '#timeline', from, 10)));
  await page.mouse.down();
  await page.mouse.move(...(await pointIn(page, '#timeline', to, 10)), { steps: 3 });
  await page.mouse.up();
}

/**
 * The red, green and blue of a canvas at a share of its width, and so many pixels below its top.
 * @param {Page} page
 * @param {string} selector
 * @param {number} share
 * @param {number} down
 */
async function colourAt(page, selector, share, down) {
  const point = await pointIn(page, selector, share, down);
  return page.locator(selector).evaluate((/** @type {HTMLCanvasElement} */ canvas, [x, y]) => {
    const { left, top } = canvas.getBoundingClientRect();
    const [red, green, blue, opacity] = canvas.getContext('2d')?.getImageData(x - left, y - top, 1, 1).data ?? [];
    return { red, green, blue, opacity };
  }, point);
}

module.exports = {
  ROW, colourAt, drag, drawn, exported, navigate, newPage, openRow, paste, pointAt, pointIn, report, rows, run, text,
  useChromium, withPage,
};
