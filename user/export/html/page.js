// Draws the page from the JSON in #data. Names come from the traced program: they are only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function scaled(value, base, units) {
  let index = 0;
  for (; value >= base && index < units.length - 1; index++) value /= base;
  return `${index ? value.toFixed(1) : Math.round(value)} ${units[index]}`;
}

const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const seconds = (ns) => `${ns / 1e9} s`;
const count = (number) => number.toLocaleString("en-US");
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const heapFigure = (format) => (value) => (data.estimated ? "~" : "") + format(value);
const UNITS = { bytes: heapFigure(size), blocks: heapFigure(count), samples: count, nanoseconds: duration };

function drawSummary() {
  document.title = `${data.target} · heapstep`;
  $("#target").textContent = data.target;
  $("#about").textContent = data.about;
  $("#version").textContent = data.version;
  $("#warnings").append(...data.warnings.map((text) => element("li", {}, text)));
  $("#pruned").append(...data.pruned.map((text) => element("li", {}, text)));
  const totals = [
    ["duration_ns", "Traced for", duration],
    ["allocations", "Allocations", UNITS.blocks],
    ["allocated_bytes", "Allocated", UNITS.bytes],
    ["peak_bytes", "Peak heap", UNITS.bytes],
    ["live_bytes", "Live heap", UNITS.bytes],
    ["samples", "CPU samples", count],
  ];
  for (const [key, label, format] of totals) {
    const value = data.totals[key];
    const figure = value === null ? { className: "note" } : { title: count(value) };
    const text = value === null ? "not measured" : format(value);
    $("#totals").append(element("div", {}, element("dt", {}, label), element("dd", { id: key, ...figure }, text)));
  }
}

// Tables

const CAUSES = [
  ["on_cpu_ns", "on-cpu", "on CPU"],
  ["runnable_ns", "runnable", "waiting for a CPU"],
  ["blocked_ns", "blocked", "blocked"],
  ["queued_ns", "awaiting", "awaiting"],
  ["unknown_ns", "untraced", "scheduler not traced"],
];

function causeBar(row) {
  const whole = CAUSES.reduce((sum, [key]) => sum + row[key], 0);
  if (!whole) return "–";
  const parts = CAUSES.map(([key, className, label]) => {
    const share = (100 * row[key]) / whole;
    const title = `${label}: ${duration(row[key])}, ${percent(row[key], whole)}`;
    const part = element("span", { className, title }, share >= 10 ? `${Math.round(share)}%` : "");
    part.style.width = `${share}%`;
    return part;
  });
  return element("div", { className: "bar" }, ...parts);
}

// A column is [key, heading, format]. A click on a heading sorts by it.
function drawTable(table, columns, rows, sortKey) {
  const classOf = (format) => (format === causeBar ? "split" : "");
  const headings = columns.map(([key, label, format]) => {
    const onclick = () => drawTable(table, columns, rows, key);
    const heading = element("th", { className: classOf(format), onclick }, label);
    if (key === sortKey) heading.ariaSort = format === String ? "ascending" : "descending";
    return heading;
  });
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : b - a);
  const sorted = sortKey ? [...rows].sort((a, b) => order(a[sortKey], b[sortKey])) : rows;
  const cell = (row, [key, , format]) => {
    if (row[key] === null) return element("td", { className: classOf(format) }, "–");
    if (format === causeBar) return element("td", { className: "split" }, causeBar(row));
    const parts = format === String ? row.partial.map((text) => element("div", { className: "note" }, text)) : [];
    return element("td", { title: row[key].toLocaleString("en-US") }, format(row[key]), ...parts);
  };
  const lines = sorted.map((row) => element("tr", {}, ...columns.map((column) => cell(row, column))));
  table.replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));
}

function drawTables() {
  const steps = [
    ["kind", "Step", String],
    ["count", "Count", count],
    ["wall_ns", "Total", duration],
    ["p50_ns", "p50", duration],
    ["p99_ns", "p99", duration],
    ["max_ns", "Max", duration],
    ["on_cpu_ns", "Time by cause", causeBar],
    ["allocated_bytes", "Allocated", UNITS.bytes],
    ["live_bytes", "Live", UNITS.bytes],
  ];
  const threads = [
    ["name", "Thread", String],
    ["pid", "Pid", (pid) => `${pid}`],
    ["tid", "Tid", (tid) => `${tid}`],
    ["on_cpu_ns", "On CPU", duration],
    ["runnable_ns", "Waiting for a CPU", duration],
    ["blocked_ns", "Blocked", duration],
    ["on_cpu_ns", "Time by cause", causeBar],
  ];
  drawTable($("#steps table"), steps, data.steps);
  drawTable($("#threads table"), threads, data.threads);
  $(".key.awaiting").hidden = !data.steps.some((step) => step.queued_ns);
  $(".key.untraced").hidden = !data.threads.some((thread) => thread.unknown_ns);
  if (!data.steps.some((step) => step.count))
    $("#steps").append(element("p", { className: "note" }, "No step ran. Name one with --step FUNCTION."));
}

// Memory over time. A series is a list of [time, bytes], each value holding until the next. Null is a break.

function shape(tag, attributes, text = "") {
  const node = document.createElementNS($("#memory svg").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function timeTicks(begin, length) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(length / 8, 1)));
  const step = decade * [1, 2, 5, 10].find((factor) => length / (decade * factor) <= 8);
  const ticks = Array.from({ length: 9 }, (_, index) => (Math.ceil(begin / step) + index) * step);
  return ticks.filter((time) => time <= begin + length);
}

// Each stretch is drawn up to the break that ends it.
function unbrokenStretches(points) {
  const stretches = [[]];
  for (const [time, bytes] of points) {
    const stretch = stretches.at(-1);
    if (bytes !== null) stretch.push([time, bytes]);
    else if (stretch.length) {
      stretch.push([time, stretch.at(-1)[1]]);
      stretches.push([]);
    }
  }
  return stretches.filter((stretch) => stretch.length);
}

function drawMemory() {
  const series = Object.entries(data.memory).filter(([, points]) => points.length);
  $("#memory").hidden = !series.length;
  for (const [name, points] of Object.entries(data.memory)) $(`.key.${name}`).hidden = !points.length;
  const chart = $("#memory svg");
  const left = 70, right = chart.clientWidth - 24, top = 8, bottom = chart.clientHeight - 20;
  const begin = data.begin_ns, length = Math.max(data.totals.duration_ns, 1);
  const most = Math.max(4, ...series.flatMap(([, points]) => points.map(([, bytes]) => bytes)));
  const gridStep = 2 ** Math.ceil(Math.log2(most / 5)), ceiling = Math.ceil(most / gridStep) * gridStep;
  const x = (time) => left + ((right - left) * (time - begin)) / length;
  const y = (bytes) => bottom - ((bottom - top) * bytes) / ceiling;

  chart.replaceChildren();
  for (let bytes = 0; bytes <= ceiling; bytes += gridStep)
    chart.append(
      shape("line", { x1: left, x2: right, y1: y(bytes), y2: y(bytes) }),
      shape("text", { x: left - 6, y: y(bytes) + 4, "text-anchor": "end" }, size(bytes)),
    );
  for (const time of timeTicks(begin, length))
    chart.append(shape("text", { x: x(time), y: bottom + 15, "text-anchor": "middle" }, seconds(time)));
  for (const [name, points] of series.flatMap(([name, all]) => unbrokenStretches(all).map((part) => [name, part]))) {
    const path = points.map(([time, bytes], i) => (i ? `H${x(time)}V${y(bytes)}` : `M${x(time)},${y(bytes)}`)).join("");
    chart.append(
      shape("path", { class: `area ${name}`, d: `${path}V${bottom}H${x(points[0][0])}Z` }),
      shape("path", { class: `curve ${name}`, d: path }),
    );
  }

  const cursor = chart.appendChild(shape("line", { class: "cursor", x1: -1, x2: -1, y1: top, y2: bottom }));
  chart.onpointermove = (event) => {
    const at = Math.min(Math.max(event.clientX - chart.getBoundingClientRect().left, left), right);
    const time = begin + ((at - left) * length) / (right - left);
    const readings = series.map(([name, points]) => {
      const point = points.findLast(([when]) => when <= time);
      return `${name} ${point && point[1] !== null && time <= points.at(-1)[0] ? size(point[1]) : "–"}`;
    });
    for (const side of ["x1", "x2"]) cursor.setAttribute(side, at);
    $("#memory output").textContent = `at ${seconds(Math.round(time / 1e5) * 1e5)}: ${readings.join(", ")}`;
  };
}

// Flame graphs. `nodes` lists depth, name and value for each frame, parents before their children.

const ROW_HEIGHT = 19;
const view = { graph: null, root: null, zoomed: null };

function buildTree(graph) {
  const path = [];
  for (let i = 0; i < graph.nodes.length; i += 3) {
    const [depth, name, value] = graph.nodes.slice(i, i + 3);
    const node = { name: graph.names[name], value, depth, parent: path[depth - 1], children: [] };
    node.parent?.children.push(node);
    path[depth] = node;
  }
  return path[0];
}

function colourOf(node) {
  if (node.depth < 2 || node.name.startsWith("[")) return "hsl(220 14% 82%)";
  let hash = 0;
  for (const character of node.name) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  const hue = { samples: 8, nanoseconds: 205 }[view.graph.unit] ?? 135;
  return `hsl(${hue + (hash % 42)} ${view.graph.unit === "samples" ? 88 : 52}% ${70 + (hash % 11)}%)`;
}

// A regular expression if it is one, and plain text as well, since C++ names are full of brackets.
function matcher() {
  const query = $("#search").value;
  if (!query) return () => false;
  const contains = (name) => name.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(query, "i");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}

function matchedValue(node, matches) {
  if (node.depth && matches(node.name)) return node.value;
  return node.children.reduce((sum, child) => sum + matchedValue(child, matches), 0);
}

function amount(value) {
  return `${UNITS[view.graph.unit](value)}${view.graph.unit === "samples" ? " samples" : ""}, ${percent(value, view.root.value)}`;
}

function showDetails(node) {
  $("#frame-details").textContent = node
    ? `${amount(node.value)}: ${node.name}`
    : `${view.graph.description} Click a frame to zoom in; Esc zooms out.`;
}

function zoom(node) {
  view.zoomed = node;
  drawFlame();
}

function drawFlame() {
  const matches = matcher(), frames = document.createDocumentFragment();
  const least = view.zoomed.value / Math.max($("#flame").clientWidth, 1);
  let rows = 0;
  const place = (node, offset, value, className) => {
    const frame = element("button", { className, title: `${node.name}\n${amount(node.value)}` }, node.name);
    frame.classList.toggle("match", node.depth > 0 && matches(node.name));
    frame.dataset.value = node.value;
    frame.style.cssText = `left:${(100 * offset) / view.zoomed.value}%;width:${(100 * value) / view.zoomed.value}%;` +
      `top:${node.depth * ROW_HEIGHT}px;--colour:${colourOf(node)}`;
    frame.onclick = () => zoom(node);
    frame.onpointerenter = frame.onfocus = () => showDetails(node);
    frames.append(frame);
    rows = Math.max(rows, node.depth + 1);
  };
  const descend = (node, offset) => {
    place(node, offset, node.value, "frame");
    for (const child of node.children) {
      if (child.value >= least) descend(child, offset);
      offset += child.value;
    }
  };
  for (let node = view.zoomed.parent; node; node = node.parent) place(node, 0, view.zoomed.value, "frame above");
  if (view.root.value) descend(view.zoomed, 0);
  else frames.append(element("p", { className: "note" }, "None in this trace."));
  $("#flame").replaceChildren(frames);
  $("#flame").style.height = rows ? `${rows * ROW_HEIGHT}px` : "auto";
  $("#matches").textContent = $("#search").value ? `Matched ${amount(matchedValue(view.root, matches))}` : "";
}

function showGraph(graph) {
  for (const tab of $("#flames nav").children) tab.ariaPressed = tab.id === `show-${graph.id}`;
  view.graph = graph;
  view.root = buildTree(graph);
  showDetails();
  zoom(view.root);
}

function startFlames() {
  $("#flames").hidden = !data.flames.length;
  if (!data.flames.length) return;
  for (const graph of data.flames)
    $("#flames nav").append(element("button", { id: `show-${graph.id}`, onclick: () => showGraph(graph) }, graph.title));
  $("#search").oninput = drawFlame;
  $("#flame").onpointerleave = () => showDetails();
  addEventListener("resize", drawFlame);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoom(view.root);
    if (event.key === "/" && event.target !== $("#search")) {
      event.preventDefault();
      $("#search").focus();
    }
  });
  const named = data.flames.find((graph) => `#${graph.id}` === location.hash);
  showGraph(named ?? data.flames.find((graph) => graph.nodes[2]) ?? data.flames[0]);
}

drawSummary();
drawTables();
drawMemory();
startFlames();
addEventListener("resize", drawMemory);
