// What the sections share. Text from the run enters the page only as text nodes or on a canvas.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);

// In the order of the data. The colours are Okabe and Ito's, which colour-blind readers can tell apart.
const STATES = [
  { name: "Computing", rgb: [0, 158, 115], ink: "#fff" },
  { name: "Sleeping", rgb: [204, 121, 167], ink: "#111" },
  { name: "Waiting for others", rgb: [230, 130, 30], ink: "#111" },
  { name: "Moving data", rgb: [86, 180, 233], ink: "#111" },
  { name: "Overhead", rgb: [240, 228, 66], ink: "#111" },
  { name: "Waiting for memory", rgb: [0, 90, 160], ink: "#fff" },
  { name: "Idle", rgb: [228, 232, 237], ink: "#111" },
].map((state) => ({ ...state, colour: `rgb(${state.rgb})` }));
const INK = "#1c2530";
const FAINT = "#56616e";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 && share > 0 ? 1 : 0)}%`;
const rankRange = (first, size) =>
  size > 1 ? `${first}–${Math.min(first + size, run.ranks) - 1}` : `${first}`;

function scaled(value, units, digits = 3) {
  const power = clamp(Math.floor(Math.log10(Math.abs(value)) / 3), 0, units.length - 1);
  return `${Number((value / 1000 ** power).toPrecision(digits))}${units[power]}`;
}
const duration = (picos, digits) => (picos ? scaled(picos, [" ps", " ns", " µs", " ms", " s"], digits) : "0");
const size = (bytes) => scaled(bytes, [" B", " kB", " MB", " GB", " TB", " PB"]);
const amount = (value) => scaled(value, ["", "k", "M", "G", "T"]);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

/** Clears a canvas, sizes it for the screen, and gives its context and its width. */
function surface(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "15px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return [pen, width];
}

function label(pen, text, x, y, align, colour = FAINT) {
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

/** Writes as much of a text as fits in a box. */
function labelWithin(pen, text, x, y, width, colour) {
  const fits = Math.floor((text.length * (width - 10)) / pen.measureText(text).width);
  if (fits >= Math.min(5, text.length)) {
    label(pen, fits < text.length ? `${text.slice(0, fits - 2)}…` : text, x + 5, y, "left", colour);
  }
}

/** At most `most` round numbers between two, and their step, which is at least 1. */
function ticks(from, to, most) {
  const rough = Math.max((to - from) / most, 1);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.ceil(from / step);
  return [
    Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step),
    step,
  ];
}

function timeAxis(pen, from, to, left, width, y) {
  const [times, step] = ticks(from, to, width / 130);
  for (const time of times) {
    const x = left + ((time - from) / (to - from)) * width;
    const align = x > left + width - 50 ? "right" : "center";
    label(pen, duration(time, clamp(Math.ceil(Math.log10(to / step)) + 1, 1, 15)), x, y + 16, align);
    pen.fillRect(Math.min(x, left + width - 1), y, 1, 5);
  }
}

/** Shows, beside the pointer, what `describe` says of its place on a canvas. */
function explain(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${clamp(event.clientY + 18, 0, innerHeight - tip.offsetHeight)}px`;
  });
  canvas.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
}

/** Draws now, and again when the window or one of the controls changes. */
function keepDrawn(draw, ...controls) {
  addEventListener("resize", draw);
  for (const id of controls) byId(id).addEventListener("change", draw);
  draw();
}
