// What both kinds of page have around their graphs: theme, heading, buttons and tooltip.

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const isDark = () => document.documentElement.dataset.theme === 'dark';
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function setDark(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  redraw();
}

setDark(prefersDark.matches);
prefersDark.onchange = () => setDark(prefersDark.matches);
byId('theme').onclick = () => setDark(!isDark());

/**
 * Sizes a canvas for the screen's pixels, and gives a cleared context that works in CSS pixels.
 * @returns {CanvasRenderingContext2D}
 */
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext('2d');
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = 'middle';
  return context;
}

// Replaces what is in `parent`. The keyboard's focus stays on the element of the same id.
function refill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...children.filter((child) => child != null));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

function showHeading(runs) {
  const last = runs.at(-1);
  const label = (index) => (runs.length > 1 ? element('small', {}, ['Before', 'After'][index]) : null);
  document.title = `${runs.map((run) => run.target).join(' → ')} · cpuperf`;
  byId('title').append(...runs.map((run, i) => element('span', { title: run.target }, label(i), run.target)));
  const style = { dateStyle: 'medium', timeStyle: 'short' };
  const date = last.started && new Date(last.started / 1e6).toLocaleString('en-GB', style);
  byId('origin').append([last.machine, date].filter(Boolean).join(' · '));
  const filter = last.selected?.filter;
  showCaveats(filter ? [`This page has only what ${filter} selected.`, ...words.caveats] : words.caveats);
  for (const run of runs) {
    const lines = run.summary.flatMap(([name, text]) => [element('dt', {}, name), element('dd', {}, text)]);
    byId('summary').append(element('dl', {}, ...lines));
  }
}

// `figures` are `[label, value, remark, whether the remark is a warning]`.
function showFigures(figures) {
  const item = ([name, value, remark, warns]) => {
    const small = remark ? element('small', { className: warns ? 'warn' : '' }, remark) : null;
    return element('div', {}, element('dt', {}, name), element('dd', {}, value, small));
  };
  refill(byId('figures'), ...[failure(), ...figures].filter(Boolean).map(item));
}

// The largest few, and the rest behind their count, as in the terminal.
function showCaveats(caveats) {
  const items = caveats.map((caveat) => element('li', {}, caveat));
  const rest = items.splice(3);
  const count = element('summary', {}, `${rest.length} more`);
  if (rest.length) items.push(element('li', {}, element('details', {}, count, element('ul', {}, ...rest))));
  byId('caveats').append(...items);
}

// A figure for the heading if the command of a run crashed or failed, and otherwise null.
function failure() {
  const failed = words.gaps.filter((gap) => gap.kind === 'command-failed');
  const how = (gap) => [gap.subject, gap.recording].filter(Boolean).join(' ');
  return failed.length ? ['Command', 'failed', failed.map(how).join(', '), true] : null;
}

// `entries` are `[colour, label]`.
function showLegend(list, entries) {
  list.replaceChildren(...entries.map(([colour, label]) => element('li', { className: 'name' }, swatch(colour), label)));
}

// Fills `group` with a button for each `[value, label, title]`. The result marks the chosen one.
function buttonGroup(group, key, options) {
  const button = ([value, label, title = '']) =>
    element('button', { id: `${key}-${value}`, title, onclick: () => update({ [key]: value }) }, label);
  const buttons = options.map(button);
  group.append(...buttons);
  return () => buttons.forEach((it, i) => it.setAttribute('aria-pressed', options[i][0] === state[key]));
}

// Adds a checkbox to `parent`. The result brings it up to date, and shows or hides it.
function checkbox(parent, key, label, title) {
  const box = element('input', { id: key, type: 'checkbox', onchange: () => update({ [key]: Number(box.checked) }) });
  const made = parent.appendChild(element('label', { title }, box, label));
  return (applies = true) => {
    box.checked = state[key] === 1;
    made.hidden = !applies;
  };
}

function showTip(x, y, ...content) {
  const tip = byId('tip');
  tip.replaceChildren(...content.filter(Boolean));
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(4, Math.min(x + 14, document.documentElement.clientWidth - width - 8))}px`;
  tip.style.top = `${y + height + 24 > innerHeight ? Math.max(4, y - height - 12) : y + 18}px`;
}

function hideTip() {
  byId('tip').hidden = true;
}

// A finger leaves as soon as it has tapped, so its tooltip stays until the next touch or scroll.
const isTouch = (event) => event.pointerType === 'touch';
addEventListener('pointerdown', (event) => isTouch(event) && hideTip());
addEventListener('wheel', hideTip, { passive: true });
addEventListener('scroll', () => document.activeElement.matches(':focus-visible') || hideTip());
