// The search box, and the keys that work anywhere on the page.

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
searchBox.addEventListener('input', () => update({ search: searchBox.value }, searchBox));

addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { target, key } = event;
  if (target === searchBox) {
    if (key === 'Escape') update({ search: '' });
  } else if (target instanceof HTMLSelectElement || (target instanceof HTMLInputElement && target.type === 'number')) {
    // These have their own use for both keys.
  } else if (key === '/') {
    event.preventDefault();
    searchBox.focus();
  } else if (key === 'Escape') {
    hideTip();
    update({ search: '', zoom: 0, wait: -1, picked: 0, ...NOTHING_OPEN });
  }
});

/** `found` has a flag for each function, and is null if there is no search or it has a `problem`. */
const searchResult = cached((/** @type {string} */ search) => {
  const text = search.trim();
  const [, source] = /^\/(.+)\/$/.exec(text) ?? [];
  const lower = text.toLowerCase();
  let matches = (/** @type {string} */ name) => name.toLowerCase().includes(lower);
  if (source) {
    try {
      const pattern = new RegExp(source, 'i');
      matches = (name) => pattern.test(name);
    } catch (error) {
      return { found: null, problem: /** @type {Error} */ (error).message.split(': ').at(-1) ?? '' };
    }
  }
  return { found: text ? Uint8Array.from(names, (name, fn) => Number(fn > 0 && matches(name))) : null, problem: '' };
});

const matching = () => searchResult(state.search).found;

/** @param {Amounts} total Each node's weight. */
function showSearch(total) {
  const { found, problem } = searchResult(state.search);
  if (searchBox.value !== state.search) searchBox.value = state.search;
  searchBox.setAttribute('aria-invalid', String(problem !== ''));
  const share = found && (found.includes(1) ? percent(weightUnder(found, total), total[0]) : 'no match');
  Object.assign(byId('matched'), { value: problem ? `bad regex: ${problem}` : (share ?? ''), title: problem });
}
