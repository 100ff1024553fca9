// The model's data, and what the parts of the page share. Whatever comes from the model reaches
// the document only as text.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const { title, cpu, run, nodes, groups, layout, stages, sets } = JSON.parse($("#data").textContent);

nodes.forEach((node, id) => Object.assign(node, { id, readers: [] }));
for (const node of nodes) {
  const sources = node.inputs.filter((x) => x.source !== null).map((x) => nodes[x.source]);
  node.sources = [...new Set(sources)];
  for (const source of node.sources) source.readers.push(node);
}
for (const group of groups) {
  group.members = group.nodes.map((id) => nodes[id]);
  for (const node of group.members) node.group = group;
}

const isPort = (node) => !node.op.includes(".");
const kindOf = (node) => node.op.slice(node.op.indexOf(".") + 1);
const leaderOf = (node) => node.group?.members[0] ?? node;

/** A group's cost stands at its leader: milliseconds, or arithmetic if nothing was run. */
function costOf(node) {
  if (leaderOf(node) !== node) return 0;
  return (run ? node.group?.ms : (node.group ?? node).flops) ?? 0;
}
const byCost = [...nodes].sort((a, b) => costOf(b) - costOf(a));
const relativeCost = (node) => costOf(node) / (costOf(byCost[0]) || 1);

const rounded = (x) => String(Number(x.toPrecision(3)));
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const clamp = (x, least, most) => Math.max(least, Math.min(most, x));
const wrap = (k, length) => (k + length) % length;
const duration = (ms) => (ms < 0.1 ? `${rounded(ms * 1000)} µs` : `${rounded(ms)} ms`);

function arithmetic(flops) {
  const power = clamp(Math.floor(Math.log10(flops) / 3), 0, 4);
  return `${rounded(flops / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}FLOP`;
}

/** Appends an element. Attributes that start with "on" are its handlers. */
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.textContent = text;
  return parent.appendChild(element);
}

/** Gives each key to its action, and leaves the browser's own shortcuts alone. */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (action(event) !== false) event.preventDefault();
  });
}

/** The keys that move through rows. `move` takes a number of them. */
const rowKeys = (move) => ({
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(12),
  PageUp: () => move(-12),
  End: () => move(Infinity),
  Home: () => move(-Infinity),
});

let selected = null;
const watchers = [];

/** Tells each part of the page. `from` is the part in which the node was chosen. */
function select(node, from = null) {
  selected = node;
  for (const watcher of watchers) watcher.show(node, watcher === from);
}
