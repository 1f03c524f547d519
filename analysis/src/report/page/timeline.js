// What each worker does over time, with the messages and the critical path.
{
  const { rows, slice, intervals, messages, critical, exactUntil, ranksPerRow } = run.timeline;
  const canvas = byId("timeline");
  const LEVELS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const SHARE = new Float32Array(128).map((_, code) => LEVELS.indexOf(String.fromCharCode(code)) / 63);
  const [BUSY, MOST_INTERVALS, MOST_MESSAGES] = [STATES.length - 1, 20000, 600];
  const hasLanes = rows.some((row) => row.lane > 0);
  const [LEFT, HEIGHT, END] = [
    hasLanes ? 130 : 96,
    clamp(48 * rows.length, 96, 448),
    Math.max(run.duration, 1),
  ];
  const whole = () => ({ time: [0, END], rows: [0, rows.length] });
  let [view, width] = [whole(), 0];

  const xOf = (time) => LEFT + ((time - view.time[0]) / (view.time[1] - view.time[0])) * width;
  const yOf = (row) => ((row - view.rows[0]) / (view.rows[1] - view.rows[0])) * HEIGHT;
  const timeAt = (x) => view.time[0] + ((x - LEFT) / width) * (view.time[1] - view.time[0]);
  const rowAt = (y) => view.rows[0] + (y / HEIGHT) * (view.rows[1] - view.rows[0]);
  const rowHeight = () => yOf(1) - yOf(0);
  const showsRow = (row) => row + 1 > view.rows[0] && row < view.rows[1];
  const showsTime = (start, length) => start + length >= view.time[0] && start <= view.time[1];
  const rowName = ({ rank, lane }) =>
    hasLanes ? `rank ${rank}, w${lane}` : ranksPerRow > 1 ? rankRange(rank, ranksPerRow) : `rank ${rank}`;

  /** The positions of the records, each `stride` numbers long, that pass a test. */
  function select(numbers, stride, test) {
    const found = [];
    for (let at = 0; at < numbers.length; at += stride) if (test(at)) found.push(at);
    return found;
  }

  /** Each state's mean share in each slice of some rows. */
  function meanShares(firstRow, endRow, firstSlice, columns) {
    const shares = new Float32Array(columns * BUSY);
    for (const row of rows.slice(firstRow, endRow)) {
      const text = row.shares.substr(firstSlice * BUSY, columns * BUSY);
      for (let at = 0; at < text.length; at++) shares[at] += SHARE[text.charCodeAt(at)] / (endRow - firstRow);
    }
    return shares;
  }

  /** Paints a slice's states: stacked where there is room for `levels`, and mixed where there is only one. */
  function paint(image, column, band, levels, shares) {
    const idle = STATES[BUSY].rgb;
    for (let level = 0; level < levels; level++) {
      const pixel = 4 * (((band + 1) * levels - 1 - level) * image.width + column);
      let [red, green, blue, below] = [idle[0], idle[1], idle[2], 0];
      for (let state = 0; state < BUSY; state++) {
        const [above, rgb] = [below + shares[column * BUSY + state] * levels, STATES[state].rgb];
        const part = Math.max(0, Math.min(above, level + 1) - Math.max(below, level));
        red += part * (rgb[0] - idle[0]);
        green += part * (rgb[1] - idle[1]);
        blue += part * (rgb[2] - idle[2]);
        below = above;
      }
      image.data[pixel] = red;
      image.data[pixel + 1] = green;
      image.data[pixel + 2] = blue;
      image.data[pixel + 3] = 255;
    }
  }

  function drawSlices(pen) {
    const [first, top] = [Math.floor(view.time[0] / slice), Math.floor(view.rows[0])];
    const [columns, shown] = [Math.ceil(view.time[1] / slice) - first, Math.ceil(view.rows[1]) - top];
    const [bands, levels] = [
      Math.min(shown, HEIGHT),
      rowHeight() >= 8 ? Math.min(Math.floor(rowHeight()), 32) : 1,
    ];
    const image = new ImageData(columns, bands * levels);
    for (let band = 0; band < bands; band++) {
      const [from, to] = [band, band + 1].map((edge) => top + Math.floor((edge * shown) / bands));
      const shares = meanShares(from, to, first, columns);
      for (let column = 0; column < columns; column++) paint(image, column, band, levels, shares);
    }
    const picture = new OffscreenCanvas(image.width, image.height);
    picture.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = columns > width;
    pen.imageSmoothingQuality = "high";
    const [x, y] = [xOf(first * slice), yOf(top)];
    pen.drawImage(picture, x, y, xOf((first + columns) * slice) - x, yOf(top + shown) - y);
  }

  function drawIntervals(pen, shown) {
    const height = rowHeight();
    pen.fillStyle = STATES[BUSY].colour;
    pen.fillRect(LEFT, 0, clamp(xOf(exactUntil) - LEFT, 0, width), HEIGHT);
    for (const at of shown) {
      const [row, start, length, state, node] = intervals.slice(at, at + 5);
      const x = Math.max(xOf(start), LEFT);
      const wide = Math.min(xOf(start + length), LEFT + width) - x;
      pen.fillStyle = STATES[state].colour;
      pen.fillRect(x, yOf(row), wide, height);
      if (wide > 50 && height >= 20)
        labelWithin(pen, run.flame[node].name, x, yOf(row + 0.5), wide, STATES[state].ink);
    }
  }

  function drawMessages(pen) {
    const wanted = [byId("show-messages").checked, byId("show-internal").checked];
    const isShown = (at) =>
      showsTime(messages[at + 2], messages[at + 3]) && (showsRow(messages[at]) || showsRow(messages[at + 1]));
    const shown = select(messages, 6, (at) => wanted[messages[at + 5]] && isShown(at));
    if (shown.length > MOST_MESSAGES) return `Zoom in to see the ${count(shown.length)} messages here.`;
    pen.strokeStyle = pen.fillStyle = "#14324f";
    for (const at of shown) {
      const [from, to, start, length] = messages.slice(at, at + 4);
      const [x0, y0, x1, y1] = [xOf(start), yOf(from + 0.5), xOf(start + length), yOf(to + 0.5)];
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
      const corner = (turn) => `L${x1 - 9 * Math.cos(angle + turn)} ${y1 - 9 * Math.sin(angle + turn)}`;
      pen.fill(new Path2D(`M${x1} ${y1}${corner(0.4)}${corner(-0.4)}`));
    }
    return "";
  }

  // The truth gives each critical step's rank. Its worker is the one whose interval ends with it.
  if (hasLanes) {
    const rowEnding = new Map();
    for (let at = 0; at < intervals.length; at += 5) {
      rowEnding.set(`${rows[intervals[at]].rank} ${intervals[at + 1] + intervals[at + 2]}`, intervals[at]);
    }
    for (let at = 0; at < critical.length; at += 3) {
      critical[at] = rowEnding.get(`${rows[critical[at]].rank} ${critical[at + 2]}`) ?? critical[at];
    }
  }

  function drawCriticalPath(pen) {
    const near = (at) => critical[at + 5] >= view.time[0] || at + 3 === critical.length;
    const shown = select(critical, 3, (at) => near(at) && !(critical[at - 2] > view.time[1]));
    pen.beginPath();
    for (const at of shown) {
      const y = yOf(critical[at] + (rowHeight() >= 20 ? 0.86 : 0.5));
      pen.lineTo(xOf(critical[at + 1]), y);
      pen.lineTo(xOf(critical[at + 2]), y);
    }
    pen.strokeStyle = shown.length > width / 4 ? "#1116" : "#111";
    pen.lineWidth = shown.length > width / 4 ? 1 : 3;
    pen.lineJoin = "round";
    pen.stroke();
  }

  function draw() {
    const [pen, full] = surface(canvas, HEIGHT + 28);
    width = Math.max(full - LEFT, 1);
    timeAxis(pen, ...view.time, LEFT, width, HEIGHT);
    for (const row of ticks(view.rows[0], view.rows[1] - 1, HEIGHT / 22)[0]) {
      label(pen, rowName(rows[row]), LEFT - 8, Math.max(yOf(row + 0.5), 8), "right");
    }
    pen.clip(new Path2D(`M${LEFT} 0h${width}v${HEIGHT}H${LEFT}`));
    const shown = select(
      intervals,
      5,
      (at) => showsRow(intervals[at]) && showsTime(intervals[at + 1], intervals[at + 2]),
    );
    const exact = shown.length <= MOST_INTERVALS && view.time[0] < exactUntil;
    const notes = [];
    if (!exact || view.time[1] > exactUntil) {
      drawSlices(pen);
      notes.push(`Colours show each state's share in slices of ${duration(slice)}.`);
    }
    if (exact) drawIntervals(pen, shown);
    pen.fillStyle = "#fff";
    for (let row = Math.ceil(view.rows[0]); rowHeight() >= 8 && row < view.rows[1]; row++) {
      pen.fillRect(LEFT, Math.round(yOf(row)) - 1, width, rowHeight() >= 20 ? 2 : 1);
    }
    notes.push(drawMessages(pen));
    if (byId("show-critical").checked) drawCriticalPath(pen);
    if (ranksPerRow > 1) notes.push(`Each row is the mean of ${ranksPerRow} ranks.`);
    else if (exactUntil < run.duration)
      notes.push(`Single calls and messages are kept for the first ${duration(exactUntil)}.`);
    byId("timeline-note").textContent =
      `Showing ${duration(view.time[1] - view.time[0])} from ${duration(view.time[0], 6)}. ${notes.join(" ")}`;
  }

  /** Scales one axis about a point, or shifts it, within the run. */
  function move(axis, factor, about = sum(view[axis]) / 2, shift = 0) {
    const [[from, to], [, limit]] = [view[axis], whole()[axis]];
    const span = clamp(
      (to - from) * factor,
      axis === "time" ? Math.min(limit, Math.max(100, limit / 1e9)) : 1,
      limit,
    );
    const start = clamp(about - ((about - from) * span) / (to - from) + shift, 0, limit - span);
    view[axis] = [start, start + span];
  }

  function on(target, type, change) {
    target.addEventListener(type, (event) => change(event) !== false && draw(), { passive: false });
  }

  for (const axis of ["time", "rows"]) {
    on(byId(`${axis}-in`), "click", () => move(axis, 0.5, view[axis][0] === 0 ? 0 : undefined));
    on(byId(`${axis}-out`), "click", () => move(axis, 2));
  }
  on(byId("whole"), "click", () => {
    view = whole();
  });
  on(canvas, "dblclick", (event) => move("time", 0.25, timeAt(event.offsetX)));
  on(canvas, "wheel", (event) => {
    if (!(event.shiftKey || event.ctrlKey || event.metaKey)) return false;
    event.preventDefault();
    const factor = 1.3 ** Math.sign(event.deltaY || event.deltaX);
    return event.shiftKey
      ? move("rows", factor, rowAt(event.offsetY))
      : move("time", factor, timeAt(event.offsetX));
  });
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  on(canvas, "pointermove", (event) => {
    if (event.buttons !== 1) return false;
    move("time", 1, 0, timeAt(0) - timeAt(event.movementX));
    return move("rows", 1, 0, rowAt(0) - rowAt(event.movementY));
  });

  explain(canvas, (x, y) => {
    const [time, row] = [timeAt(x), Math.floor(rowAt(y))];
    if (x < LEFT || y >= HEIGHT || !rows[row]) return null;
    const covers = (at) =>
      intervals[at] === row && intervals[at + 1] <= time && time < intervals[at + 1] + intervals[at + 2];
    const [at] = select(intervals, 5, covers);
    const heading = `${rowName(rows[row])} at ${duration(time, 6)}`;
    if (at === undefined) {
      const shares = [...meanShares(row, row + 1, Math.floor(time / slice), 1)];
      const parts = shares.flatMap((share, state) =>
        share > 0 ? [`${STATES[state].name} ${percent(share)}`] : [],
      );
      return `${heading}\n${(time >= exactUntil && parts.join(", ")) || "Idle"}`;
    }
    const [length, state, node] = intervals.slice(at + 2, at + 5);
    const { name, parent } = run.flame[node];
    return `${heading}\n${STATES[state].name} for ${duration(length)}\n${name}${parent ? `\nin ${run.flame[parent].name}` : ""}`;
  });
  keepDrawn(draw, "show-critical", "show-messages", "show-internal");
}
