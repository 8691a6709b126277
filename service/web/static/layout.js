// Places events. Work flows from left to right, and an event with parts is a frame around them.
//
// The parts of each frame are laid out on their own: those joined by dependencies in layers, after Sugiyama, and the
// resulting blocks packed into rows.

const CARD = { width: 200, height: 66 };
const HEADER = 42;
const PADDING = 16;
const GAP = { column: 46, row: 14, block: 22, band: 56 };
const ASPECT = 1.6;
const STRETCHES = [1, 1.15, 1.3, 1.5, 1.8];
const LAYER_SIZE = 16;
// Longer edges get no lane of their own, or their lanes would outgrow the events.
const LONGEST_LANE = 6;
const UNFOLDED_WIDTH = 2200;
const SWEEPS = 4;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((best, value) => Math.max(best, value), 0);

/** Gives `boxes` by id, parents first, and `edges` with the points that each passes through. */
export function layout(events) {
  const root = { parts: [] };
  const boxes = new Map(events.map((event) => [event.id, { id: event.id, parts: [], ins: [], outs: [] }]));
  for (const event of events) {
    const box = boxes.get(event.id);
    box.parent = boxes.get(event.parent) ?? root;
    box.parent.parts.push(box);
  }
  const order = [root];
  for (const box of order) for (const part of box.parts) order.push(part);

  const edges = events.flatMap((event) =>
    event.depends_on.filter((id) => boxes.has(id)).flatMap((id) => join(boxes.get(id), boxes.get(event.id))),
  );
  for (const box of order.toReversed()) measure(box, box === root);
  root.x = root.y = 0;
  for (const frame of order) {
    for (const item of frame.items ?? []) {
      item.x += frame.x;
      item.y += frame.y;
    }
  }
  return {
    boxes: new Map(order.slice(1).map((box) => [box.id, box])),
    edges: edges.map(({ source, target, lanes }) => ({
      from: source.id,
      to: target.id,
      points: [
        [source.x + source.width, anchor(source)],
        ...lanes.flatMap((lane) => [
          [lane.x, lane.y],
          [lane.x + lane.span, lane.y],
        ]),
        [target.x, anchor(target)],
      ],
    })),
    width: root.width,
    height: root.height,
  };
}

const anchor = (box) => box.y + (box.parts.length ? HEADER : box.height) / 2;

/** An edge orders the two siblings that hold its ends. One between a frame and its own part orders nothing. */
function join(source, target) {
  const line = (box) => {
    const found = [];
    for (; box; box = box.parent) found.push(box);
    return found.reverse();
  };
  const [left, right] = [line(source), line(target)];
  const depth = left.findIndex((box, index) => box !== right[index]);
  if (depth < 0 || !right[depth]) return [];
  const edge = { source, target, from: left[depth], to: right[depth], lanes: [] };
  edge.from.outs.push(edge);
  edge.to.ins.push(edge);
  return [edge];
}

function measure(box, bare) {
  if (!box.parts.length) return Object.assign(box, CARD);
  const { items, width, height } = pack(components(box.parts).map(layered));
  const [side, top] = bare ? [0, 0] : [PADDING, HEADER + 4];
  shift(items, side, top);
  return Object.assign(box, { items, width: width + 2 * side, height: height + top + side });
}

function shift(items, x, y) {
  for (const item of items) {
    item.x += x;
    item.y += y;
  }
}

function components(boxes) {
  const seen = new Set();
  return boxes.flatMap((box) => {
    if (seen.has(box)) return [];
    const found = new Set([box]);
    for (const member of found) {
      seen.add(member);
      for (const edge of [...member.ins, ...member.outs]) found.add(edge.from).add(edge.to);
    }
    return [[...found]];
  });
}

/** Puts each box in the first layer after its dependencies that has room. Frames may wait for each other's parts. */
function layers(boxes) {
  const found = [];
  const waiting = new Map(boxes.map((box) => [box, box.ins.length]));
  const free = boxes.filter((box) => !box.ins.length);
  const room = Math.max(LAYER_SIZE, 2 * Math.sqrt(boxes.length));
  while (waiting.size) {
    const box = free.shift() ?? waiting.keys().next().value;
    waiting.delete(box);
    box.layer = most(box.ins.map(({ from }) => (from.layer ?? -1) + 1));
    while (found[box.layer]?.length >= room) box.layer++;
    (found[box.layer] ??= []).push(box);
    for (const { to } of box.outs.filter(({ to }) => waiting.has(to))) {
      waiting.set(to, waiting.get(to) - 1);
      if (!waiting.get(to)) free.push(to);
    }
  }
  return found;
}

/** Gives an edge a lane in each layer that it crosses, so that it passes between events rather than under them. */
function thread(boxes, columns) {
  for (const box of boxes) Object.assign(box, { before: [], after: [] });
  for (const edge of boxes.flatMap((box) => box.outs)) {
    const span = edge.to.layer - edge.from.layer;
    for (let step = 1; step < span && span <= LONGEST_LANE; step++) {
      edge.lanes.push({ width: 0, height: 0, before: [], after: [] });
      columns[edge.from.layer + step].push(edge.lanes.at(-1));
    }
    [edge.from, ...edge.lanes, edge.to].reduce((left, right) => {
      left.after.push(right);
      right.before.push(left);
      return right;
    });
  }
}

const tall = (column) => sum(column.map((item) => item.height + GAP.row)) - GAP.row;
const wide = (column) => most(column.map((item) => item.width));

function stack(column, top) {
  for (const item of column) {
    item.y = top;
    top += item.height + GAP.row;
  }
}

/** Fewer crossings: each item moves to the mean height of its neighbours, in alternating sweeps. */
function untangle(columns) {
  const middle = (item) => item.y + item.height / 2;
  for (const column of columns) stack(column, -tall(column) / 2);
  for (let sweep = 1; sweep <= SWEEPS; sweep++) {
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      for (const item of column) {
        const near = sweep % 2 ? item.after : item.before;
        item.pull = near.length ? sum(near.map(middle)) / near.length : middle(item);
      }
      stack(
        column.sort((a, b) => a.pull - b.pull),
        -tall(column) / 2,
      );
    }
  }
}

/** A long chain is folded into bands, like lines of text. */
function layered(boxes) {
  const columns = layers(boxes);
  thread(boxes, columns);
  untangle(columns);
  const length = sum(columns.map((column) => wide(column) + GAP.column));
  const limit = Math.max(UNFOLDED_WIDTH, 1.3 * Math.sqrt(length * (most(columns.map(tall)) + GAP.band) * ASPECT));
  const bands = [[]];
  let x = 0;
  for (const column of columns) {
    if (x > limit) {
      bands.push([]);
      x = 0;
    }
    bands.at(-1).push(column);
    const span = wide(column);
    for (const item of column) Object.assign(item, { x, span });
    x += span + GAP.column;
  }
  let y = 0;
  for (const band of bands) {
    const height = most(band.map(tall));
    for (const column of band) stack(column, y + (height - tall(column)) / 2);
    y += height + GAP.band;
  }
  const items = columns.flat();
  return { items, width: most(items.map((item) => item.x + item.width)), height: y - GAP.band };
}

/** Of several widths, the one at which the whole can be shown largest. */
function pack(blocks) {
  const area = sum(blocks.map((block) => (block.width + GAP.block) * (block.height + GAP.block)));
  const widest = most(blocks.map((block) => block.width));
  const extent = ({ width, height }) => Math.max(width, height * ASPECT);
  const tries = STRETCHES.map((stretch) => shelve(blocks, Math.max(widest, stretch * Math.sqrt(area * ASPECT))));
  const { places, width, height } = tries.sort((a, b) => extent(a) - extent(b))[0];
  for (const [block, { x, y }] of places) shift(block.items, x, y);
  return { items: blocks.flatMap((block) => block.items), width, height };
}

/** Tallest first, in rows. Short blocks pile up beside a tall one. */
function shelve(blocks, limit) {
  const places = new Map();
  const gaps = [];
  let width = 0;
  let height = 0;
  for (const block of blocks.toSorted((a, b) => b.height - a.height || b.width - a.width)) {
    const index = gaps.findIndex((gap) => gap.width >= block.width && gap.height >= block.height);
    const newRow = { x: 0, y: height && height + GAP.block, width: limit, height: block.height };
    const gap = index < 0 ? newRow : gaps.splice(index, 1)[0];
    const [across, down] = [block.width + GAP.block, block.height + GAP.block];
    const rest = [
      { ...gap, x: gap.x + across, width: gap.width - across, height: block.height },
      { ...gap, y: gap.y + down, height: gap.height - down },
    ];
    gaps.push(...rest.filter((left) => left.width >= CARD.width && left.height >= CARD.height));
    places.set(block, gap);
    width = Math.max(width, gap.x + block.width);
    height = Math.max(height, gap.y + block.height);
  }
  return { places, width, height };
}
