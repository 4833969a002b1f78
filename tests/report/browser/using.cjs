// The page as people use it: by keyboard, by touch, and through its address.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const support = require('./support.cjs');
const { ROW, colourAt, drag, drawn, exported, navigate, openRow, paste, pointAt, pointIn, rows, run, text, withPage } = support;

/** @typedef {import('playwright-core').Page} Page */

support.useChromium();

const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };
/** @param {Page} page */
const firstRow = async (page) => (await rows(page))[0].slice(0, 3).join();
/** @param {Page} page */
const focused = (page) => page.evaluate(() => document.activeElement?.id ?? '');

function diff() {
  run('cpuperf', 'diff', 'layered.rec', 'grown.rec', '--html', 'grown.html');
  return 'grown.html';
}

/**
 * Presses Tab until an element whose id matches has the focus.
 * @param {Page} page
 * @param {RegExp} id
 */
async function tabTo(page, id) {
  for (let presses = 0; !id.test(await focused(page)); presses++) {
    assert.ok(presses < 100, `Tab reaches ${id}`);
    await page.keyboard.press('Tab');
  }
}

/**
 * @param {Page} page
 * @param {string[]} keys
 */
async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await drawn(page);
  }
}

test('the keyboard alone works all of it', () =>
  withPage(exported('hostile'), async (page) => {
    await tabTo(page, /^weight-4$/);
    await press(page, 'Enter');
    assert.equal(await firstRow(page), 'touch,app,100.0%');
    await press(page, 'Shift+Tab', 'Shift+Tab', 'Shift+Tab', 'Space');

    await tabTo(page, /^threads$/);
    await press(page, 'ArrowDown');
    assert.equal(await firstRow(page), 'hot,app,75.0%');
    await press(page, 'Home', 'Tab', 'End');
    assert.equal(await firstRow(page), 'touch,app,50.0%');
    await press(page, 'Home');

    await tabTo(page, /^range-from$/);
    await press(page, ...'0.5', 'Tab', ...'0.7', 'Tab');
    assert.equal(await firstRow(page), 'hot,app,50.0%');
    await tabTo(page, /^range-zoom$/);
    await press(page, 'Enter');
    assert.equal(await focused(page), 'range-clear');
    await press(page, 'Enter');

    await tabTo(page, /^flame-view$/);
    await press(page, 'ArrowDown', 'ArrowDown', 'ArrowRight');
    assert.match(await text(page, '#tip'), /^touch/);
    await press(page, 'Enter', '/');
    await page.keyboard.type('hot');
    assert.equal(await text(page, '#matched'), '60.0%');
    await press(page, 'Escape');
    assert.deepEqual([await page.inputValue('#search'), await page.isVisible('#unzoom')], ['', true]);

    await tabTo(page, /^sort-total$/);
    await press(page, 'Enter');
    assert.equal(await firstRow(page), 'main,app,0.0%');
    await tabTo(page, /^function-/);
    await press(page, 'Tab', 'Enter');
    await tabTo(page, /^go-callers/);
    await press(page, 'Enter');
    assert.match(await text(page, 'tr.function:focus'), /^main/);
    await tabTo(page, /^open-callees/);
    await press(page, 'Enter');
    assert.deepEqual(await rows(page, '#callees [aria-level="2"]'), [['20.0%', '20.0%', 'touch']]);
    await press(page, 'Escape');
    assert.deepEqual([await page.isVisible('tr.detail'), await page.isVisible('#unzoom')], [false, false]);
  }));

test("the browser's own keys are not cancelled", () =>
  withPage(exported('lanes'), async (page) => {
    const everywhere = [{ key: 'Tab' }, { key: 'F5' }, { key: 'c', ctrlKey: true }, { key: '/', ctrlKey: true }, { key: 'ArrowLeft', altKey: true }];
    for (const selector of ['tr.function', '#flame-view', '#lane-tid-10', '#search']) {
      const keys = selector === 'tr.function' ? [...everywhere, { key: 'ArrowDown' }] : everywhere;
      const isCancelled = (/** @type {Element} */ target, /** @type {KeyboardEventInit[]} */ keys) =>
        keys.filter((it) => !target.dispatchEvent(new KeyboardEvent('keydown', { ...it, bubbles: true, cancelable: true })));
      assert.deepEqual(await page.$eval(selector, isCancelled, keys), [], selector);
    }
  }));

test('a pasted address, and Back, change the view', () =>
  withPage(exported('hostile'), async (page) => {
    await paste(page, { weight: '4', search: 'tou' });
    assert.deepEqual([await firstRow(page), await page.inputValue('#search')], ['touch,app,100.0%', 'tou']);
    await paste(page, { cpu: '1', zoom: '-1', sort: 'constructor', from: 'x', threads: '__proto__' });
    assert.deepEqual([await firstRow(page), await page.inputValue('#search')], ['touch,app,50.0%', '']);

    await drag(page, 0.62, 0.78);
    await pointAt(page, 0.5, 2);
    await page.mouse.down();
    await page.mouse.up();
    await page.waitForSelector('#unzoom');
    await navigate(page, 'history.back()');
    assert.deepEqual([await firstRow(page), await page.isVisible('#unzoom')], ['touch,app,100.0%', false]);
    await navigate(page, 'history.back()');
    assert.equal(await firstRow(page), 'touch,app,50.0%');
    await navigate(page, 'history.forward()');
    assert.equal(await firstRow(page), 'touch,app,100.0%');
  }));

test('an address gives the same view in another page', () =>
  withPage(exported('layered'), async (page) => {
    await page.click('#sort-total');
    await drag(page, 0.3, 0.9);
    await page.click('#range-zoom');
    await drag(page, 0.1, 0.8);
    await page.click('#more');
    await openRow(page, 'shared');
    await page.click('#all-callers');
    await page.click('#callers .opener');
    const view = async (/** @type {Page} */ page) => [
      await text(page, 'body > main'),
      await text(page, '#figures'),
      await page.$$eval('canvas', (all) => all.map((canvas) => canvas.toDataURL())),
    ];
    const expected = await view(page);
    await withPage(`layered.html${new URL(page.url()).hash}`, async (other) => assert.deepEqual(await view(other), expected));
  }));

test('a search marks its matches while a row is open, and says when it is a bad regex', () =>
  withPage(exported('hostile'), async (page) => {
    const isColoured = async (/** @type {number} */ share) => {
      const { red, blue } = await colourAt(page, '#flame', share, 2.5 * ROW);
      return red - blue > 60;
    };
    await openRow(page, 'main');
    await page.fill('#search', 'touch');
    assert.deepEqual([await isColoured(0.5), await isColoured(0.75)], [false, true]);
    assert.equal(await text(page, '#callees .match'), 'touch');
    await page.fill('#search', '/tou(ch/');
    assert.equal(await text(page, '#matched'), 'bad regex: Unterminated group');
  }));

test('all callers can be listed, and 100.0% is only for all', () =>
  withPage(exported('layered'), async (page) => {
    await openRow(page, 'shared');
    await page.click('text=Show 50 more');
    assert.equal((await rows(page, '#callers [aria-level]')).length, 58);
    assert.equal((await rows(page)).find(([name]) => name === 'main')?.[3], '>99.9%');
    await paste(page, { from: '2.5', sort: 'total' });
    assert.equal((await rows(page))[0][3], '100.0%');
  }));

test('threads are selected by name or process, and the heading and the menus follow', async () => {
  await withPage(exported('interrupted'), async (page) => {
    const samples = async () => (await rows(page)).map((row) => `${row[0]} ${row[4]}`).join();
    await page.selectOption('#threads', { label: 'app, 2 threads · 85.7%' });
    assert.equal(await samples(), 'first 800,second 400,main 0');
    await page.selectOption('#threads', { label: 'app (20) · 42.9%' });
    assert.equal(await samples(), 'second 400,help 200,main 0');
    assert.match(await text(page, '#figures'), /Samples600of 1,400/);
    assert.match(await text(page, '#cpu'), /CPU 0 · 0.0%CPU 1 · 100.0%/);
    await paste(page, { from: '0.8' });
    assert.match(await text(page, '#threads'), /helper \(21\) · 50.0%/);
  });
  await withPage(exported('hostile'), async (page) => {
    assert.match(await text(page, '#figures'), /ipc1\.50/);
    await page.selectOption('#cpu', '0');
    assert.match(await text(page, '#figures'), /CPU time600 mssampled, of 1 s.*ipc2\.00/);
    await page.selectOption('#cpu', '-1');
    assert.equal(await text(page, '[value="tid-10"]'), 'app (10) · 80.0%');
    await page.click('#weights >> text=page-faults');
    assert.equal(await text(page, '[value="tid-10"]'), 'app (10) · 100.0%');
  });
});

test("weighted by page faults, the first screen has the program's own function", () =>
  withPage(`${exported('tangled')}#weight=2`, async (page) => {
    assert.equal((await rows(page))[0][0], 'tangled::touch');
    assert.ok(await page.isVisible('#fold'));
    const boxes = [];
    for (const row of [2, 3]) boxes.push(await pointAt(page, 0.5, row).then(() => text(page, '#tip h3')));
    assert.equal(boxes[1], 'tangled::touch', `${boxes}`);
  }));

test('lost and paused stretches are marked', async () => {
  await withPage(exported('interrupted'), async (page) => {
    const cpuLane = (/** @type {number} */ cpu) => 32 + 3 + 14 * cpu + 6;
    const tipAt = async (/** @type {number} */ share, /** @type {number} */ cpu) => {
      await page.mouse.move(...(await pointIn(page, '#timeline', share, cpuLane(cpu))));
      return text(page, '#tip');
    };
    assert.match(await tipAt(0.3, 1), /200 samples of CPU 1 were lost between 0.200 and 0.400 s.*at least 1 CPU.*CPU 1lost$/);
    assert.match(await tipAt(0.3, 0), /on CPU 01 CPU$/);
    assert.match(await tipAt(0.7, 0), /cpu-clockpaused.*on CPU 0paused$/);
    const { red, blue } = await colourAt(page, '#timeline', 0.3, cpuLane(1));
    assert.ok(red - blue > 15, 'the lost stretch is not blank');
  });
  await withPage(exported('lost'), async (page) => assert.equal(await text(page, '#stretch-note'), 'Hatched: lost.'));
  await withPage(exported('hostile'), async (page) => assert.match(await text(page, '#stretch-note'), /does not say when/));
});

test('on a phone, names and figures are together, a tap shows figures, and a scroll keeps the range', async () => {
  const fits = async (/** @type {Page} */ page, /** @type {string[]} */ expected) => {
    const inView = (/** @type {Element[]} */ cells) =>
      cells.filter((it) => it.clientWidth > 0 && it.getBoundingClientRect().right <= 390).map((it) => it.textContent);
    assert.deepEqual(await page.$$eval('tr.function:first-child td', inView), expected);
    await page.tap('tr.function');
    await page.waitForSelector('.counters');
    assert.deepEqual(await page.$$eval('html, .scroll', (all) => all.map((it) => it.scrollWidth - it.clientWidth)), [0, 0]);
  };
  await withPage(diff(), (page) => fits(page, ['grows', '+1 s', '+50.0%']), PHONE);
  await withPage(
    `${exported('hostile')}#from=0.1&to=0.7`,
    async (page) => {
      await page.locator('#flame').scrollIntoViewIfNeeded();
      const box = await pointIn(page, '#flame', 0.4, 2.5 * ROW);
      await page.touchscreen.tap(...box);
      assert.match(await text(page, '#tip:visible'), /^hot.*samples83.3%500/);
      assert.ok(await page.isHidden('#unzoom'));
      await page.touchscreen.tap(...box);
      await page.waitForSelector('#unzoom');

      await page.locator('#timeline').scrollIntoViewIfNeeded();
      const [[x, y], session] = [await pointIn(page, '#timeline', 0.4, 40), await page.context().newCDPSession(page)];
      const swipe = async (/** @type {number} */ across, /** @type {number} */ down) => {
        for (const step of [0, 1, 2, 3, 4]) {
          const touchPoints = [{ x: x + (across * step) / 4, y: y + (down * step) / 4 }];
          await session.send('Input.dispatchTouchEvent', { type: step ? 'touchMove' : 'touchStart', touchPoints });
        }
        await session.send('Input.dispatchTouchEvent', { type: 'touchEnd', touchPoints: [] });
        return text(page, '#range');
      };
      assert.equal(await swipe(6, -20), '600 ms');
      await fits(page, ['hot', '83.3%', '83.3%']);
    },
    PHONE,
  );
});

test('in a diff, what grew stands out from its callers, and noise can be hidden', () =>
  withPage(diff(), async (page) => {
    const redness = async (/** @type {number} */ share, /** @type {number} */ row) => {
      const { red, blue } = await colourAt(page, '#flame', share, (row + 0.5) * ROW);
      return red - blue;
    };
    const [caller, grown, steady] = [await redness(0.3, 5), await redness(0.3, 6), await redness(0.7, 2)];
    assert.ok(grown > 4 * caller && caller > steady, `${grown}, ${caller}, ${steady}`);
    await page.click('text=Hide noise');
    assert.deepEqual((await rows(page)).map(([name]) => name), ['grows']);
    assert.equal((await colourAt(page, '#flame', 0.7, 2.5 * ROW)).opacity, 0);
    await openRow(page, 'grows');
    assert.deepEqual(await rows(page, '#callers li'), [['2 s', '3 s', 'd']]);
  }));
