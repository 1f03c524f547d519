// The tree of tasks and regions.
{
  const OPEN_LEVELS = 3;
  const row = (name, ...figures) =>
    element(
      "span",
      "row",
      element("span", "", name),
      ...figures.map((text) => element("span", "number", text)),
    );
  const children = new Map();
  run.tree.forEach((node, index) => {
    children.set(node.parent, children.get(node.parent) ?? []);
    children.get(node.parent).push(index);
  });

  /** A level is built when it is first opened, so a deep tree costs nothing until then. */
  function level(parent, depth) {
    const indices =
      children.get(parent)?.sort((one, other) => run.tree[other].times[0] - run.tree[one].times[0]) ?? [];
    return indices.map((index) => {
      const { name, calls, times } = run.tree[index];
      const line = row(name, count(calls), ...times.map((time) => duration(time)));
      if (!children.has(index)) return element("div", "leaf", line);
      const details = element("details", "", element("summary", "", line));
      const fill = () =>
        details.children.length === 1 && details.append(element("div", "branch", ...level(index, depth + 1)));
      details.open = depth < OPEN_LEVELS && children.get(index).length <= 30;
      details.addEventListener("toggle", fill);
      if (details.open) fill();
      return details;
    });
  }

  byId("tree").append(
    element("div", "leaf note", row("Summed over all ranks", "count", "inclusive", "exclusive", "suspended")),
    ...level(null, 0),
  );
  if (run.treeCount > run.tree.length) {
    byId("tree").append(
      element(
        "p",
        "note",
        `The largest ${count(run.tree.length)} of ${count(run.treeCount)}. --task-tree writes them all.`,
      ),
    );
  }
}

// The counters: processor events by rank, and sampled values over time.
{
  const [LEFT, TOP, HEIGHT] = [64, 10, 140];

  function chart(name, note, [least, most], plot, describe) {
    const canvas = element("canvas", "");
    if (describe) explain(canvas, (x) => describe((x - LEFT) / (canvas.clientWidth - LEFT)));
    byId("counters").append(element("div", "", element("h3", "", name), element("p", "note", note), canvas));
    return () => {
      const [pen, width] = surface(canvas, TOP + HEIGHT + 44);
      const yOf = (value) => TOP + HEIGHT * (1 - (value - least) / (most - least || 1));
      for (const value of new Set([least, most])) label(pen, amount(value), LEFT - 8, yOf(value), "right");
      pen.fillRect(LEFT, TOP + HEIGHT, width - LEFT, 1);
      plot(pen, width - LEFT, yOf);
    };
  }

  const { events, series, ranksPerBar, hasMore } = run.counters;
  const who = (bar) =>
    `${ranksPerBar > 1 ? "the mean of ranks" : "rank"} ${rankRange(bar * ranksPerBar, ranksPerBar)}`;
  const bars = events.map(({ name, source, total, values }) => {
    const extreme = (pick) => values.reduce((one, other) => pick(one, other));
    const [least, most] = [extreme(Math.min), extreme(Math.max)];
    const on = (value) => `${amount(value)} on ${who(values.indexOf(value))}`;
    const range = least === most ? `${amount(most)} on each rank` : `from ${on(least)} to ${on(most)}`;
    const note = `${amount(total)} in all (${source}): ${range}`;
    const plot = (pen, width, yOf) => {
      const step = width / values.length;
      for (const rank of ticks(0, run.ranks - 1, 8)[0]) {
        label(pen, rank, LEFT + ((rank + 0.5) / ranksPerBar) * step, TOP + HEIGHT + 16, "center");
      }
      pen.fillStyle = "#0072b2";
      const wide = step > 4 ? 0.8 * step : Math.max(step, 1);
      for (const [bar, value] of values.entries())
        pen.fillRect(LEFT + (bar + 0.5) * step - wide / 2, yOf(value), wide, yOf(0) - yOf(value));
    };
    return chart(name, note, [0, most], plot, (share) => {
      const bar = Math.floor(share * values.length);
      return bar in values ? `${who(bar)}\n${count(values[bar])}` : null;
    });
  });
  const lines = series.map(({ name, points }) => {
    const range = [
      Math.min(0, ...points.map((point) => point[2])),
      Math.max(0, ...points.map((point) => point[3])),
    ];
    return chart(name, "The mean and the range of its samples over time", range, (pen, width, yOf) => {
      const end = Math.max(run.duration, 1);
      timeAxis(pen, 0, end, LEFT, width, TOP + HEIGHT);
      pen.fillStyle = "#56b4e9";
      for (const [time, mean, least, most] of points) {
        const x = LEFT + (time / end) * (width - 2);
        pen.fillRect(x - 2, yOf(most) - 2, 4, yOf(least) - yOf(most) + 4);
        pen.lineTo(x, yOf(mean));
      }
      pen.strokeStyle = "#0072b2";
      pen.lineWidth = 2;
      pen.stroke();
    });
  });
  for (const draw of [...bars, ...lines]) keepDrawn(draw);
  if (hasMore)
    byId("counters-note").textContent = `Only the first ${series.length} sampled values are shown.`;
  if (events.length + series.length === 0) {
    byId("counters-note").textContent =
      "None were recorded. Ask for some with --print-counter or --cfg=smpi/papi-events.";
  }
}
