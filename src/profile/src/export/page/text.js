// Numbers as words, and elements. Every name reaches the page through `element`, as a text node.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Content[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

const span = (className, ...children) => element('span', { className }, ...children);

// A rounded figure, which keeps its exact value for a tooltip.
function figure(value, text, className = '') {
  return element('data', { value: String(value), title: precise(value), className }, text);
}

function swatch(colour) {
  const made = span('swatch');
  made.style.background = colour;
  return made;
}

function meter(share, tone = '') {
  const fill = element('i');
  fill.style.width = `${100 * Math.min(share || 0, 1)}%`;
  return span(`meter ${tone}`, fill);
}

function grid(rows) {
  const row = (cells) => element('tr', {}, ...cells.map((cell) => element('td', {}, cell)));
  return element('table', {}, ...rows.map(row));
}

const exact = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 }).format;
const precise = new Intl.NumberFormat('en-US', { maximumFractionDigits: 4 }).format;
const threeDigits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 }).format;

function scaled(value, steps) {
  const [size, suffix] = steps.find(([size]) => Math.abs(value) >= size * 0.9995) ?? steps.at(-1);
  return threeDigits(value / size) + suffix;
}

function time(nanoseconds) {
  if (nanoseconds === 0) return '0';
  return scaled(nanoseconds, [[1e9, ' s'], [1e6, ' ms'], [1e3, ' µs'], [1, ' ns']]);
}

function amount(value, unit = '') {
  if (unit === 'ns') return time(value);
  const size = Math.abs(value);
  const large = [[1e12, ' T'], [1e9, ' G'], [1e6, ' M']];
  const number = size >= 1e6 ? scaled(value, large) : size >= 100 ? exact(value) : threeDigits(value);
  return unit ? `${number} ${unit}` : number;
}

// Exactly, and with at least milliseconds.
const seconds = (nanoseconds) => `${(nanoseconds / 1e9).toFixed(6).replace(/0{1,3}$/, '')} s`;

const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? '' : 's'}`;

// Rounding never makes it none or all.
function percent(part, whole) {
  if (!(whole > 0)) return '–';
  const share = (100 * part) / whole;
  if (share >= 99.95 && part < whole) return '>99.9%';
  return share > 0 && share < 0.05 ? '<0.1%' : `${share.toFixed(1)}%`;
}

// Forms of a name from the longest to the shortest, for a box that may be narrow.
function shorterNames(name) {
  let plain = name.slice(0, 4000).replaceAll('->', '');
  // From the inside out: arguments go, and `<Type as Trait>` becomes `Type`.
  for (let longer; longer !== plain; ) {
    longer = plain;
    plain = plain.replace(/(?<=[\w}])(::)?(<[^<>]*>|\([^()]*\)( const)?)/g, '');
    if (plain === longer) plain = plain.replace(/<([^<>]*?)( as [^<>]*)?>/g, '$1');
  }
  const parts = plain.split('::');
  // A closure, or a word such as `run` or `new`, says nothing without what it belongs to.
  const last = parts.at(-1).startsWith('{') || parts.at(-1).length < 6 ? 2 : 1;
  return [name, plain, parts.slice(-last - 1).join('::'), parts.slice(-last).join('::')];
}
