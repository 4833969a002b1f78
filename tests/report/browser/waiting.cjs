// The page of a `--wall` recording.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ROW, colourAt, exported, paste, pointIn, rows, text, useChromium, withPage } = require('./support.cjs');

useChromium();

/**
 * The state that a canvas shows at a point.
 * @param {Parameters<typeof colourAt>} point
 */
async function stateAt(...point) {
  const { red, green, blue } = await colourAt(...point);
  return red < green ? 'blocked' : blue > green ? 'preempted' : 'running';
}

test('each thread has a lane in the colours of its states, and parked threads are set apart', () =>
  withPage(exported('lanes'), async (page) => {
    const worker = '25.0%75.0%0.0%';
    assert.deepEqual(await rows(page, '.lane .label'), [['worker (11)', worker], ['worker (12)', worker], ['app (10)', '10.0%0.0%90.0%']]);
    assert.equal(await stateAt(page, '#lane-tid-10', 0.05, 10), 'running');
    assert.equal(await stateAt(page, '#lane-tid-10', 0.5, 10), 'blocked');
    assert.equal(await stateAt(page, '#lane-tid-11', 0.405, 10), 'running');
    assert.equal(await stateAt(page, '#lane-tid-11', 0.425, 10), 'preempted');
    assert.match(await text(page, '#flame-hint'), /^3 s of wall-time, without/);

    await page.click('text=200 threads slept throughout');
    assert.equal((await rows(page, '#parked .lane')).length, 50);
    await page.selectOption('#threads', 'all');
    assert.match(await text(page, '#flame-hint'), /^203 s of wall-time/);
    await paste(page, { to: '0.2' });
    assert.equal((await rows(page, '.lane .label'))[2][1], '50.0%0.0%50.0%');
  }));

test('a wait shows its stack, by click or by keyboard', () =>
  withPage(exported('lanes'), async (page) => {
    await page.mouse.click(...(await pointIn(page, '#lane-tid-10', 0.95, 10)));
    assert.equal(await text(page, '#wait h3'), 'blocked: read for 100 ms, in read_pipe');
    await page.focus('#lane-tid-10');
    await page.keyboard.press('ArrowLeft');
    assert.equal(await text(page, '#wait h3'), 'blocked: futex for 800 ms, in take_lock');
    const stack = ['[blocked: futex]', 'schedule', 'futex_wait', 'pthread_mutex_lock', 'take_lock', 'main'];
    assert.deepEqual((await rows(page, '#wait li')).map(([name]) => name), stack);
    await page.click('#wait-range');
    await page.click('#wait-zoom');
    assert.match(await text(page, '#flame-hint'), /^800 ms of wall-time/);
    await page.focus('#lane-tid-11');
    await page.keyboard.press('Enter');
    assert.equal(await text(page, '#wait h3'), 'preempted for 30 ms, in spin');
  }));

test('the flame graph tells running from waiting', () =>
  withPage(`${exported('lanes')}#threads=tid-10`, async (page) => {
    assert.equal(await stateAt(page, '#flame', 0.6, 2.5 * ROW), 'blocked');
    const ends = [await stateAt(page, '#flame', 0.88, 2.5 * ROW), await stateAt(page, '#flame', 0.98, 2.5 * ROW)];
    assert.deepEqual(ends.sort(), ['blocked', 'running']);
    // `main` has both, in the bar along its foot.
    assert.equal(await stateAt(page, '#flame', 0.08, 2 * ROW - 3), 'running');
    assert.equal(await stateAt(page, '#flame', 0.12, 2 * ROW - 3), 'blocked');
  }));
