// What both kinds of page have around their graphs: state, theme, heading, search and tooltip.

// What the reader has chosen. It is kept in the address, so a view survives a reload.
const state = { weight: 0, search: '', zoom: 0, unfold: 0, picked: 0 };
let render;
let remember;
let frame = 0;

function update(changes) {
  Object.assign(state, changes);
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    render();
    remember();
  });
}

// `allowed` has a test for each number in `state`, since anyone may edit an address.
function start(draw, allowed) {
  const initial = { ...state };
  const valid = { zoom: below(tree.size), unfold: below(2), picked: below(names.length), ...allowed };
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    if (key === 'search') state.search = text;
    else if (Object.hasOwn(valid, key) && valid[key](Number(text))) state[key] = Number(text);
  }
  let timer;
  remember = () => {
    clearTimeout(timer);
    const chosen = Object.entries(state).filter(([key, value]) => value !== initial[key]);
    timer = setTimeout(() => history.replaceState(null, '', `#${new URLSearchParams(chosen)}`), 300);
  };

  const search = byId('search');
  search.value = state.search;
  search.oninput = () => update({ search: search.value });
  addEventListener('keydown', (event) => {
    if (event.key === '/' && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (event.key === 'Escape') {
      search.value = '';
      update({ search: '', zoom: 0, picked: 0 });
    }
  });
  addEventListener('resize', () => update());
  addEventListener('scroll', hideTip);
  render = draw;
  render();
  document.body.dataset.ready = 'true';
}

const below = (limit) => (value) => Number.isInteger(value) && value >= 0 && value < limit;

// Calls `compute` again only when its arguments change.
function cached(compute) {
  let last, result;
  return (...args) => {
    if (!last || args.some((arg, i) => arg !== last[i])) result = compute(...(last = args));
    return result;
  };
}

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const isDark = () => document.documentElement.dataset.theme === 'dark';
const setDark = (dark) => (document.documentElement.dataset.theme = dark ? 'dark' : 'light');
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
setDark(prefersDark.matches);
prefersDark.onchange = () => update(void setDark(prefersDark.matches));
byId('theme').onclick = () => update(void setDark(!isDark()));

// Sizes a canvas for the screen's pixels, and gives a cleared context that works in CSS pixels.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext('2d');
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = 'middle';
  return context;
}

// `figures` are `[label, value, remark, whether the remark is a warning]`.
function showHeading(runs, figures) {
  const last = runs.at(-1);
  const label = (index) => (runs.length > 1 ? element('small', {}, ['Before', 'After'][index]) : null);
  document.title = `${runs.map((run) => run.target).join(' → ')} · cpuperf`;
  byId('title').append(...runs.map((run, i) => element('span', { title: run.target }, label(i), run.target)));
  const style = { dateStyle: 'medium', timeStyle: 'short' };
  const date = last.started && new Date(last.started / 1e6).toLocaleString('en-GB', style);
  byId('origin').append([last.machine, date].filter(Boolean).join(' · '));
  for (const [name, value, remark, warns] of [failure(), ...figures].filter(Boolean)) {
    const small = remark ? element('small', { className: warns ? 'warn' : '' }, remark) : null;
    byId('figures').append(element('div', {}, element('dt', {}, name), element('dd', {}, value, small)));
  }
  showCaveats(words.caveats);
  for (const run of runs) {
    const lines = run.summary.flatMap(([name, text]) => [element('dt', {}, name), element('dd', {}, text)]);
    byId('summary').append(element('dl', {}, ...lines));
  }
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

// Fills `group` with a button for each `[value, label, title]`. The result marks the chosen one.
function buttonGroup(group, key, options) {
  const button = ([value, label, title = '']) =>
    element('button', { title, onclick: () => update({ [key]: value }) }, label);
  const buttons = options.map(button);
  group.append(...buttons);
  return () => buttons.forEach((it, i) => it.setAttribute('aria-pressed', options[i][0] === state[key]));
}

// A flag for each function that matches the search, or null if there is no search.
const matching = cached((search) => {
  const text = search.trim().toLowerCase();
  if (!text) return null;
  let matches = (name) => name.toLowerCase().includes(text);
  const [, source] = /^\/(.+)\/$/.exec(search.trim()) ?? [];
  try {
    const pattern = source && new RegExp(source, 'i');
    if (pattern) matches = (name) => pattern.test(name);
  } catch {
    // A pattern that is still being typed is plain text.
  }
  return Uint8Array.from(names, (name, fn) => fn > 0 && matches(name));
});

// The functions that the flame graph should bring forward: the one picked, or else those found.
const emphasised = cached((search, picked) => {
  return picked ? Uint8Array.from(names, (_, fn) => fn === picked) : matching(search);
});

function showMatched(total) {
  const found = matching(state.search);
  byId('matched').value = !found ? '' : found.includes(1) ? percent(weightUnder(found, total), total[0]) : 'no match';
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
