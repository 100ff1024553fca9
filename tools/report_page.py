"""The page of `--report`. The model reaches it as JSON, and the script shows that only as text."""

import base64
import hashlib

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --lit: #f5b70040; --accent: #c97a00; }
* { box-sizing: border-box; }
body { margin: 0; height: 100vh; display: flex; flex-direction: column; font: 13px sans-serif; }
header { display: flex; flex-wrap: wrap; gap: 6px 16px; align-items: center; padding: 8px 12px; }
h1 { font-size: 16px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 13px; margin: 0; padding: 0 8px; height: 30px; flex: none; display: flex;
  gap: 8px; align-items: center; background: #8882; white-space: nowrap; overflow: hidden; }
h2 span { font-weight: normal; flex: 1; overflow: hidden; text-overflow: ellipsis; }
#details { padding: 6px 12px; height: 50px; flex: none; overflow: auto; line-height: 18px;
  border-top: 1px solid var(--line); white-space: pre-wrap; overflow-wrap: anywhere; }
main { flex: 1; min-height: 0; display: flex; border-top: 1px solid var(--line); }
section { flex: 1; min-width: 0; display: flex; flex-direction: column;
  border-right: 1px solid var(--line); }
section[hidden] { display: none; }
#side { flex: none; width: 340px; }
.scroll { flex: 1; overflow: scroll; min-height: 0; }
#list { flex: 0 0 24%; }
#list button { display: block; width: 100%; padding: 2px 8px; border: 0; background: none;
  font: 12px monospace; text-align: left; white-space: pre; overflow: hidden;
  text-overflow: ellipsis; cursor: pointer; }
#list button:hover, #list button.lit, .line.lit { background: var(--lit); }
.window { position: relative; width: max-content; min-width: 100%; }
.line { font: 12px/16px monospace; height: 16px; padding: 0 8px; white-space: pre; }
.line.owned, .node { cursor: pointer; }
svg { display: block; margin: auto; }
svg path { fill: none; stroke: #888; stroke-opacity: 0.6; }
svg path.lit { stroke: var(--accent); stroke-opacity: 1; stroke-width: 2; }
.node rect { stroke: #888; }
.node.lit rect { stroke: var(--accent); stroke-width: 4; }
.node text { font-size: 11px; text-anchor: middle; fill: CanvasText; }
"""

_BODY = """
<header><h1></h1><span id="summary"></span><span id="toggles"></span></header>
<div id="details" role="status">Click a node, or a line of IR.</div>
<main><section id="side">
<div class="scroll" id="graph"></div>
<h2>nodes <input type="search" placeholder="name or op" aria-label="find a node"></h2>
<div class="scroll" id="list"></div>
</section></main>
"""

_SCRIPT = """
"use strict";
const $ = (selector) => document.querySelector(selector);
const { title, run, nodes, sets, stages } = JSON.parse($("#data").textContent);
const LINE = 16, WIDTH = 92, HEIGHT = 22, COLUMN = 102, ROW = 38;
let selected = -1;

function add(parent, tag, text = "", attributes = {}) {
  const made = document.createElementNS(
    tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return parent.appendChild(made);
}
const rounded = (x) => String(Number(x.toPrecision(3)));
const kind = (node) => node.op.slice(node.op.indexOf(".") + 1);
const cost = (node) => (run ? node.ms : node.flops) || 0;
function scaled(x) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, x)) / 3));
  return `${rounded(x / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}FLOP`;
}

// Each node sits just above its first reader, and as nearly over its readers as there is room.
function drawGraph() {
  for (const node of nodes) Object.assign(node, { depth: 0, readers: [], edges: [] });
  const rows = [];
  for (const node of [...nodes].reverse()) {
    (rows[node.depth] ||= []).push(node);
    for (const source of node.reads.map((k) => nodes[k])) {
      source.depth = Math.max(source.depth, node.depth + 1);
      source.readers.push(node);
    }
  }
  rows.forEach((row, depth) => {
    for (const node of row) {
      const near = node.readers.filter((reader) => reader.depth === depth - 1);
      node.x = near.reduce((sum, reader) => sum + reader.x, 0) / (near.length || 1);
      node.y = (rows.length - 1 - depth) * ROW + 10;
    }
    row.sort((a, b) => a.x - b.x);
    const middle = row.reduce((sum, node) => sum + node.x, 0) / row.length / 2;
    row.forEach((node, k) => { node.x = middle + (k - (row.length - 1) / 2) * COLUMN; });
  });
  const most = (of) => nodes.reduce((best, node) => Math.max(best, of(node)), 0);
  const half = most((node) => Math.abs(node.x)) + COLUMN, costliest = most(cost) || 1;
  const width = 2 * half, height = rows.length * ROW + 10;
  const svg = add($("#graph"), "svg", "",
    { width, height, viewBox: `${-half} 0 ${width} ${height}` });
  for (const node of nodes) {
    for (const source of node.reads.map((k) => nodes[k])) {
      const top = source.y + HEIGHT, skips = source.depth - node.depth > 1;
      const side = source.x < node.x ? -1 : 1, bow = skips ? side * WIDTH : 0;
      const reach = Math.min((node.y - top) / 2, ROW / 2);
      const path = add(svg, "path", "", { d: `M${source.x} ${top} C${source.x + bow} ${top + reach}`
        + ` ${node.x + bow} ${node.y - reach} ${node.x} ${node.y}` });
      node.edges.push(path);
      source.edges.push(path);
    }
  }
  nodes.forEach((node, k) => {
    const isPort = !node.op.includes("."), label = isPort ? node.name : kind(node);
    const heat = Math.round(70 * Math.sqrt(cost(node) / costliest));
    node.box = add(svg, "g", "", { class: "node", transform: `translate(${node.x} ${node.y})` });
    add(node.box, "rect", "", { x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: isPort ? 11 : 3,
      fill: `color-mix(in srgb, #e8452c ${heat}%, Canvas)` });
    add(node.box, "text", label.length > 13 ? `${label.slice(0, 12)}…` : label, { y: 15 });
    add(node.box, "title", `${node.name} (${node.op})`);
    node.box.onclick = () => select(k);
  });
  $("#graph").scrollLeft = (width - $("#graph").clientWidth) / 2;
}

function listNodes() {
  for (const [k, node] of [...nodes.entries()].sort((a, b) => cost(b[1]) - cost(a[1]))) {
    const amount = !cost(node) ? "" : run ? `${node.ms.toFixed(3)} ms` : scaled(node.flops);
    const start = `${amount.padStart(10)} ${kind(node)} `, room = Math.max(8, 42 - start.length);
    const name = node.name.length > room ? `…${node.name.slice(1 - room)}` : node.name;
    node.entry = add($("#list"), "button", start + name, { title: node.name });
    node.entry.onclick = () => select(k);
  }
  $("input[type=search]").oninput = ({ target }) => {
    for (const { name, op, entry } of nodes) {
      const matches = `${name} ${op}`.toLowerCase().includes(target.value.toLowerCase());
      entry.style.display = matches ? "" : "none";
    }
  };
}

// Only the lines in view are in the document, since a stage can have a hundred thousand.
class Pane {
  constructor({ name, lines, owners }) {
    Object.assign(this, { lines, owners, starts: [], at: 0 });
    const section = add($("main"), "section", "", { id: name }), heading = add(section, "h2", name);
    this.count = add(heading, "span", `${lines.length} lines`);
    this.next = add(heading, "button", "next", { title: "the node's next lines", hidden: "" });
    this.next.onclick = () => this.show(this.at + 1);
    this.scroll = add(section, "div", "", { class: "scroll" });
    const whole = add(this.scroll, "div");
    whole.style.height = `${lines.length * LINE}px`;
    this.window = add(whole, "div", "", { class: "window" });
    this.scroll.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.scroll);
    const label = add($("#toggles"), "label");
    const toggle = add(label, "input", "", { type: "checkbox" });
    label.append(`${name} `);
    section.hidden = !(toggle.checked = name !== "llvm");
    toggle.onchange = () => { section.hidden = !toggle.checked; this.show(this.at); };
  }

  draw() {
    const first = Math.floor(this.scroll.scrollTop / LINE);
    const end = Math.min(this.lines.length, first + this.scroll.clientHeight / LINE + 2);
    this.window.style.top = `${first * LINE}px`;
    this.window.replaceChildren();
    for (let k = first; k < end; k++) {
      const set = sets[this.owners[k]], line = add(this.window, "div", this.lines[k]);
      line.className = `line ${set.length ? "owned" : ""} ${set.includes(selected) ? "lit" : ""}`;
      // A line of several nodes goes through them, click by click.
      if (set.length) line.onclick = () => getSelection().isCollapsed
        && select(set[(set.indexOf(selected) + 1) % set.length], this);
    }
  }

  light(lit, moves) {
    const runs = [];
    this.owners.forEach((set, k) => {
      if (!lit[set]) return;
      if (!lit[this.owners[k - 1]]) runs.push({ start: k, length: 0 });
      runs.at(-1).length++;
    });
    const count = runs.reduce((sum, { length }) => sum + length, 0);
    this.count.textContent =
      count ? `${count} of ${this.lines.length} lines` : "no code of its own";
    this.starts = runs.map(({ start }) => start);
    this.next.hidden = runs.length < 2;
    const longest = runs.reduce((best, run, k) => (run.length > runs[best].length ? k : best), 0);
    if (moves) this.show(longest); else this.draw();
  }

  show(position) {
    this.at = position % this.starts.length || 0;
    if (this.starts.length) this.scroll.scrollTop = (this.starts[this.at] - 3) * LINE;
    this.draw();
  }
}

function describe(node, k) {
  const facts = node.flops ? [scaled(node.flops)] : [];
  if (node.ms) facts.push(`${rounded(node.ms)} ms, ${rounded(100 * node.ms / run.ms)}% of the run`);
  if (node.timedFlops) facts.push(`${rounded(node.timedFlops / node.ms / 1e6)} GFLOP/s`);
  const fused = nodes.filter((other) => other.within === k);
  if (fused.length) facts.push(`with ${fused.map(kind).join(", ")} fused in`);
  if ("within" in node) {
    const { name, ms } = nodes[node.within];
    facts.push(`fused into "${name}", which takes ${rounded(ms)} ms`);
  }
  return `${node.op} "${node.name}"${node.type && ` → ${node.type}`}\\n${facts.join(" · ")}`;
}

function select(k, from) {
  const node = nodes[selected = k], lit = sets.map((set) => set.includes(k));
  for (const old of document.querySelectorAll("#side .lit")) old.classList.remove("lit");
  for (const part of [node.box, node.entry, ...node.edges]) part.classList.add("lit");
  node.box.scrollIntoView({ block: "center", inline: "center" });
  $("#details").textContent = describe(node, k);
  for (const pane of panes) pane.light(lit, pane !== from);
}

document.title = $("h1").textContent = title;
$("#summary").textContent = [
  `${nodes.filter((node) => node.op.includes(".")).length} nodes`,
  run ? `${rounded(run.ms)} ms on ${run.backend}` : "not run: give inputs to see times",
].join(" · ");
const panes = stages.map((stage) => new Pane(stage));
drawGraph();
listNodes();
"""


def page(data: str) -> str:
    """Takes JSON in ASCII. The policy lets the page run its own script, and load nothing."""
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    inert = data.replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>lowerline</title>\n<style>{_STYLE}</style>\n<body>{_BODY}"
        f'<script id="data" type="application/json">{inert}</script>\n'
        f"<script>{_SCRIPT}</script>\n</body>\n</html>\n"
    )
