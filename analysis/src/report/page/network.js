// The communication matrix and the link loads.
{
  const canvas = byId("matrix");
  const [LEFT, TOP, SIDE] = [84, 48, 400];
  const cells = Math.ceil(run.ranks / run.ranksPerCell);
  const step = SIDE / cells;
  const traffic = (sums, unit) => sums[unit] + (byId("matrix-internal").checked ? sums[2 + unit] : 0);

  function draw() {
    const [pen] = surface(canvas, TOP + SIDE);
    const unit = Number(byId("matrix-unit").value);
    const values = run.matrix.map(([, , sums]) => traffic(sums, unit));
    const [most, total] = [Math.max(0, ...values), sum(values)];
    pen.fillStyle = "#f4f6f9";
    pen.fillRect(LEFT, TOP, SIDE, SIDE);
    run.matrix.forEach(([from, to], index) => {
      if (values[index] === 0) return;
      const gap = step > 8 ? 1 : 0;
      pen.fillStyle = `hsl(204 90% ${84 - 62 * Math.sqrt(values[index] / most)}%)`;
      pen.fillRect(LEFT + to * step, TOP + from * step, step - gap, step - gap);
    });
    for (const rank of ticks(0, run.ranks - 1, 8)[0]) {
      const place = ((rank + 0.5) / run.ranksPerCell) * step;
      label(pen, rank, LEFT + place, TOP - 12, "center");
      label(pen, rank, LEFT - 8, TOP + clamp(place, 8, SIDE - 8), "right");
    }
    label(pen, "to rank", LEFT + SIDE / 2, 10, "center", INK);
    pen.rotate(-Math.PI / 2);
    label(pen, "from rank", -TOP - SIDE / 2, 10, "center", INK);
    const show = unit ? size : (number) => counted(number, "message");
    const grouping = run.ranksPerCell > 1 ? ` A cell covers ${run.ranksPerCell} ranks each way.` : "";
    byId("matrix-note").textContent =
      `${show(total)} in all${total ? `; the darkest cell is ${show(most)}` : ""}.${grouping}`;
  }

  explain(canvas, (x, y) => {
    const [from, to] = [Math.floor((y - TOP) / step), Math.floor((x - LEFT) / step)];
    const sums = run.matrix.find((cell) => cell[0] === from && cell[1] === to)?.[2];
    const ranks = (cell) => rankRange(cell * run.ranksPerCell, run.ranksPerCell);
    return (
      sums &&
      `${ranks(from)} → ${ranks(to)}\n${size(traffic(sums, 1))} in ${counted(traffic(sums, 0), "message")}`
    );
  });
  keepDrawn(draw, "matrix-unit", "matrix-internal");

  for (const { link, bytes, utilisation } of run.links) {
    const bar = styled(element("div", ""), { width: `${Math.min(100 * utilisation, 100)}%` });
    const figures = [percent(utilisation), size(bytes)].map((text) => element("td", "number", text));
    byId("links").append(element("tr", "", element("td", "", link), element("td", "meter", bar), ...figures));
  }
  const which =
    run.linkCount > run.links.length
      ? `The ${run.links.length} busiest of ${count(run.linkCount)} links. `
      : "";
  byId("links-note").textContent = run.linkCount
    ? `${which}A load is the payload over what the link could carry in the whole run.`
    : "No payload crossed a link that transfers share.";
}
