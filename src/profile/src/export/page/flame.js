// The flame graph. Only the rows in view, and the boxes wide enough to see, are drawn.

const ROW = 20;
const NARROWEST_BOX = 0.5;
const NARROWEST_LABEL = 38;
// Levels are folded away while one box has this share of the width, and no other has a branch's.
const TRUNK = 0.85;
const BRANCH = 0.06;
const FEWEST_FOLDED = 4;

class Flame {
  view = byId('flame-view');
  canvas = byId('flame');
  // For each row on the screen, its boxes as `{node, x, width}`, from left to right.
  rows = [];
  // How many levels below the root are shown as one row, with no boxes.
  folded = 0;
  pointed = null;
  byTouch = false;
  shortened = new Map();

  // `ink` names the colour of the labels, and `describe` gives the tooltip of a node.
  constructor(ink, describe) {
    Object.assign(this, { ink, describe });
    this.view.onscroll = () => this.paint();
    this.view.onkeydown = (event) => this.press(event);
    this.view.onblur = () => this.point(null);
    this.canvas.onpointerleave = (event) => isTouch(event) || this.point(null);
    this.canvas.onpointermove = (event) => isTouch(event) || this.point(this.boxAt(event), event.clientX, event.clientY);
    this.canvas.onpointerdown = (event) => void (this.byTouch = isTouch(event));
    this.canvas.onclick = (event) => this.click(event);
    byId('fold').onclick = () => update({ unfold: 1 - state.unfold });
    byId('unzoom').onclick = () => {
      this.view.focus();
      update({ zoom: 0 });
    };
  }

  // `total` is each node's width. `look` has functions of a node: `colour` gives its fill, `parts`
  // the `[colour, share]` of a bar along its foot, `matters` whether folding must leave it in view,
  // and `isHidden` whether it is left out with all below it.
  show(total, look) {
    this.look = look;
    // What a search found is brought forward, or else the function whose row is open.
    const found = matching();
    this.isMarked = found ? (fn) => found[fn] : state.picked ? (fn) => fn === state.picked : null;
    const width = this.canvas.clientWidth;
    // The chosen node may have no weight in this range, or of this counter.
    const lastTop = this.top;
    this.top = state.zoom;
    while (this.top > 0 && !(total[this.top] > 0)) this.top = tree.parent[this.top];
    byId('unzoom').hidden = this.top === 0;

    this.rows = [];
    for (let node = tree.parent[this.top]; node >= 0; node = tree.parent[node]) {
      this.rows[tree.depth[node]] = [{ node, x: 0, width }];
    }
    const scale = width / total[this.top];
    const nextX = { [tree.depth[this.top]]: 0 };
    for (let node = this.top; node < tree.end[this.top]; ) {
      const depth = tree.depth[node];
      const box = { node, x: nextX[depth], width: total[node] * scale };
      nextX[depth] += box.width;
      nextX[depth + 1] = box.x;
      const visible = box.width >= NARROWEST_BOX && (node === this.top || !look.isHidden?.(node));
      if (visible) (this.rows[depth] ??= []).push(box);
      node = visible ? node + 1 : tree.end[node];
    }

    const foldable = this.foldable(width);
    Object.assign(byId('fold'), { hidden: !foldable, textContent: state.unfold ? 'Fold' : 'Unfold' });
    this.folded = state.unfold ? 0 : foldable;
    const hidden = this.folded ? this.rows.splice(1, this.folded, []).flat() : [];
    this.hidesMarked = hidden.some(({ node }) => this.isMarked?.(tree.fn[node]));

    // A few slivers that go far down should not push the table off the screen.
    const substantial = this.rows.findLastIndex((row) => row.some((box) => box.width >= NARROWEST_LABEL / 2));
    const extent = Math.max(this.rows.length, 4);
    const room = Math.max(16, Math.min(substantial + 4, Math.floor((0.74 * innerHeight) / ROW)));
    this.height = Math.min(extent, room) * ROW;
    this.view.style.height = `${this.height}px`;
    byId('flame-extent').style.height = `${extent * ROW}px`;
    if (this.top !== lastTop) this.view.scrollTop = (this.rowOf(this.top) - 4) * ROW;
    this.pointed = this.boxOf(this.pointed?.node);
    this.paint();
    // A scroll bar that came or went has changed the width.
    if (this.canvas.clientWidth !== width) redraw();
  }

  // A runtime's start-up, or the way to a zoomed box, would fill the screen and say little. The
  // last two such levels stay, to say where the rest hangs from, and so does the last that matters.
  foldable(width) {
    const isTrunk = (row) => {
      const wide = row.filter((box) => box.width >= BRANCH * width);
      return wide.length === 1 && wide[0].width >= TRUNK * width;
    };
    const branching = this.rows.findIndex((row) => !isTrunk(row));
    const trunk = this.rows.slice(0, branching < 0 ? undefined : branching);
    const matters = (row) => row.some((box) => box.width >= TRUNK * width && this.look.matters(box.node));
    const last = trunk.findLastIndex(matters);
    const end = this.top ? tree.depth[this.top] + 1 : last < 0 ? trunk.length : last + 1;
    return end - 3 >= FEWEST_FOLDED ? end - 3 : 0;
  }

  paint() {
    const context = prepare(this.canvas, this.height);
    const { scrollTop } = this.view;
    const [ink, text, faded, muted] = [this.ink, '--text', '--line', '--muted'].map(cssValue);
    context.font = `11.5px ${cssValue('--sans')}`;
    if (this.rows.length === 0) {
      context.fillStyle = muted;
      context.textAlign = 'center';
      context.fillText('Nothing was counted here.', this.canvas.clientWidth / 2, this.height / 2);
    }

    const first = Math.floor(scrollTop / ROW);
    this.rows.slice(first, first + this.height / ROW + 2).forEach((row, index) => {
      const y = (first + index) * ROW - scrollTop;
      if (row.length === 0) {
        context.fillStyle = faded;
        context.beginPath();
        context.roundRect(0, y, this.canvas.clientWidth - 1, ROW - 1, 3);
        context.fill();
        context.fillStyle = this.hidesMarked ? cssValue('--accent') : muted;
        const remark = this.hidesMarked ? ', with a match' : '';
        context.fillText(`▸ ${exact(this.folded)} outer levels${remark}`, 5, y + ROW / 2);
      }
      for (const box of row) {
        const dimmed = this.isMarked ? !this.isMarked(tree.fn[box.node]) : box.node < this.top;
        const width = box.width > 2 ? box.width - 1 : box.width;
        context.fillStyle = dimmed ? faded : this.look.colour(box.node);
        context.beginPath();
        context.roundRect(box.x, y, width, ROW - 1, width > 6 ? 3 : 0);
        context.fill();
        if (!dimmed) this.paintParts(context, box, y, width);
        if (box === this.pointed || (dimmed && state.picked && tree.fn[box.node] === state.picked)) {
          context.strokeStyle = box === this.pointed ? text : muted;
          context.strokeRect(box.x + 0.5, y + 0.5, Math.max(width - 1, 1), ROW - 2);
        }
        if (width >= NARROWEST_LABEL) {
          context.fillStyle = dimmed ? muted : ink;
          context.fillText(this.label(context, tree.fn[box.node], width - 10), box.x + 5, y + ROW / 2);
        }
      }
    });

    // A fading edge says that there is more below.
    if (scrollTop + this.height < this.rows.length * ROW - 1) {
      const fade = context.createLinearGradient(0, this.height - 2 * ROW, 0, this.height);
      fade.addColorStop(0, `${cssValue('--card')}00`);
      fade.addColorStop(1, cssValue('--card'));
      context.fillStyle = fade;
      context.fillRect(0, this.height - 2 * ROW, this.canvas.clientWidth, 2 * ROW);
    }
  }

  paintParts(context, { node, x }, y, width) {
    for (const [colour, share] of this.look.parts?.(node) ?? []) {
      context.fillStyle = colour;
      context.fillRect(x, y + ROW - 4, share * width, 3);
      x += share * width;
    }
  }

  label(context, fn, room) {
    if (!this.shortened.has(fn)) {
      const measured = (text) => [text, context.measureText(text.slice(0, 1000)).width];
      this.shortened.set(fn, shorterNames(names[fn]).map(measured));
    }
    const forms = this.shortened.get(fn);
    const [text, width] = forms.find(([, width]) => width <= room) ?? forms.at(-1);
    if (width <= room) return text;
    let length = Math.floor((text.length * room) / width);
    while (length > 1 && context.measureText(`${text.slice(0, length)}…`).width > room) length--;
    return `${text.slice(0, length)}…`;
  }

  rowAt({ offsetY }) {
    return Math.floor((offsetY + this.view.scrollTop) / ROW);
  }

  rowOf(node) {
    const depth = tree.depth[node];
    return this.folded && depth > 0 ? Math.max(1, depth - this.folded + 1) : depth;
  }

  boxAt(event) {
    const inside = ({ x, width }) => event.offsetX >= x && event.offsetX < x + width;
    return this.rows[this.rowAt(event)]?.find(inside) ?? null;
  }

  boxOf(node) {
    return this.rows[this.rowOf(node)]?.find((box) => box.node === node) ?? null;
  }

  point(box, x, y) {
    const hint = this.byTouch && element('p', { className: 'muted' }, 'Tap it again to zoom.');
    if (box) showTip(x, y, ...this.describe(box.node), hint);
    else hideTip();
    if (box === this.pointed) return;
    this.pointed = box;
    this.paint();
  }

  // A finger cannot hover, so its first tap on a box only shows the figures.
  click(event) {
    const box = this.boxAt(event);
    if (this.folded && this.rowAt(event) === 1) update({ unfold: 1 });
    else if (this.byTouch && box !== this.pointed) this.point(box, event.clientX, event.clientY);
    else this.enter(box);
  }

  enter(box) {
    if (!box) return;
    update({ zoom: box.node === this.top ? Math.max(tree.parent[box.node], 0) : box.node });
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === 'Enter') return this.enter(this.pointed);
    if (!event.key.startsWith('Arrow') || this.rows.length === 0) return;
    event.preventDefault();
    const from = this.pointed ?? this.boxOf(this.top);
    const row = this.rows[this.rowOf(from.node)];
    const lower = this.rows[this.rowOf(from.node) + (this.folded && from.node === 0 ? 2 : 1)];
    const step = {
      ArrowUp: this.boxOf(tree.parent[from.node]) ?? this.boxOf(0),
      ArrowDown: lower?.find(({ node }) => node > from.node && node < tree.end[from.node]),
      ArrowLeft: row[row.indexOf(from) - 1],
      ArrowRight: row[row.indexOf(from) + 1],
    };
    const box = step[event.key] ?? from;
    const y = this.rowOf(box.node) * ROW;
    this.view.scrollTop = Math.min(y, Math.max(this.view.scrollTop, y + ROW - this.height));
    this.view.scrollIntoView({ block: 'nearest' });
    const { left, top } = this.view.getBoundingClientRect();
    this.point(box, left + box.x, top + y - this.view.scrollTop + ROW / 2);
  }
}
