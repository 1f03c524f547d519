// The flame graph. Each box is divided by what its time was spent on.
{
  const canvas = byId("flame");
  const [ROW, DEEPEST] = [30, 40];
  const nodes = run.flame.map((node) => ({ ...node, states: [...node.own], children: [] }));
  for (const node of nodes.slice(1).reverse()) {
    const parent = nodes[node.parent];
    parent.children.unshift(node);
    parent.states = parent.states.map((time, state) => time + node.states[state]);
  }
  let [focus, boxes] = [nodes[0], []];

  function place(node, x, width, depth) {
    if (width < 0.5 || depth >= DEEPEST) return;
    boxes.push({ node, x, width, depth });
    let left = x;
    for (const child of node.children) {
      const share = (width * sum(child.states)) / sum(node.states);
      place(child, left, share, depth + 1);
      left += share;
    }
  }

  function draw() {
    boxes = [];
    place(focus, 0, canvas.clientWidth, 0);
    const [pen] = surface(canvas, ROW * (1 + boxes.reduce((most, box) => Math.max(most, box.depth), 0)));
    for (const { node, x, width, depth } of boxes) {
      const [y, inner] = [depth * ROW, Math.max(width - 2, 0.5)];
      let left = x;
      node.states.forEach((time, state) => {
        const part = (inner * time) / sum(node.states);
        pen.fillStyle = `rgba(${STATES[state].rgb},0.55)`;
        pen.fillRect(left, y, part, ROW - 2);
        left += part;
      });
      labelWithin(pen, node.name, x, y + ROW / 2, inner, "#111");
    }
  }

  const nodeAt = (x, y) =>
    boxes.find((box) => box.depth === Math.floor(y / ROW) && x >= box.x && x < box.x + box.width)?.node;
  canvas.addEventListener("click", (event) => {
    const node = nodeAt(event.offsetX, event.offsetY);
    focus = node === focus ? nodes[focus.parent] : (node ?? focus);
    draw();
  });
  explain(canvas, (x, y) => {
    const node = nodeAt(x, y);
    if (!node) return null;
    const parts = node.states.flatMap((time, state) =>
      time ? [`${STATES[state].name} ${duration(time)}`] : [],
    );
    return `${node.name}\n${percent(sum(node.states) / sum(nodes[0].states))} of the busy time\n${parts.join(", ")}`;
  });
  keepDrawn(draw);
}
