// The data that cpuperf put in the page, and the call tree.

/** @type {Words} */
const words = JSON.parse(byId('words').textContent);
/** @type {Numbers} */
const numbers = await unpack(byId('numbers').textContent);

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
}

// Two entries that are not functions come ahead of the recording's own.
const FIRST_FUNCTION = 2;
const names = ['all', '[cut short]'].concat(words.code.names);
const libraries = words.code.libraries;
const libraryOf = [-1, -1].concat(words.code.libraryOf);

// Nodes are in depth-first order, so a subtree is the range from `node` to `end[node]`, and every
// pass over the tree is a loop, however deep it is.
const tree = (() => {
  const { depth, inlined, function: fn } = numbers.nodes;
  const size = depth.length;
  const parent = new Int32Array(size);
  const end = new Int32Array(size).fill(size);
  // Whether no caller is the same function. Totals count only those, and so recursion once.
  const outermost = new Uint8Array(size);
  // The function that the node's code was compiled into.
  const host = new Int32Array(size);
  const onPath = new Int32Array(names.length);
  /** @type {number[]} */
  const path = [];
  for (let node = 0; node < size; node++) {
    while (path.length > depth[node]) {
      const done = path.pop();
      end[done] = node;
      onPath[fn[done]]--;
    }
    const above = (parent[node] = path.at(-1) ?? -1);
    outermost[node] = onPath[fn[node]]++ === 0;
    host[node] = inlined[node] && fn[above] >= FIRST_FUNCTION ? host[above] : fn[node];
    path.push(node);
  }
  return { size, depth, fn, inlined, parent, end, outermost, host };
})();

// How much of `total` is under the nodes whose function is marked.
function weightUnder(marked, total) {
  let sum = 0;
  for (let node = 0; node < tree.size; ) {
    const found = marked[tree.fn[node]];
    if (found) sum += total[node];
    node = found ? tree.end[node] : node + 1;
  }
  return sum;
}

// The nodes from `node` up to the root, which is left out.
function pathOf(node) {
  const path = [];
  for (; node > 0; node = tree.parent[node]) path.push(node);
  return path;
}
