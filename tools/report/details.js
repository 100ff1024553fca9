// All that is known of the selected node.

const NO_KERNEL = "None of its own: it gives a view, a size or a constant, or runs on the host.";

class DetailsView {
  constructor(code) {
    Object.assign(this, { code, pane: $("#details") });
  }

  show(node) {
    const { pane } = this, hadFocus = pane.contains(document.activeElement);
    pane.replaceChildren();
    const heading = add(pane, "h2");
    add(heading, "b", { title: node.op }, kindOf(node));
    heading.append(" ", node.name);
    this.addFigures(add(pane, "div", { class: "figures" }), node);
    const columns = add(pane, "div", { class: "columns" });
    const left = add(columns, "div"), right = add(columns, "div");
    this.addValues(left, "Inputs", node.inputs, (x) => nodes[x.source]);
    this.addValues(left, "Outputs", node.outputs, () => null);
    this.addAttributes(left, Object.entries(node.attributes));
    this.addGroup(right, node);
    this.addNodes(left, "Read by", node.readers);
    pane.scrollTop = 0;
    if (hadFocus) (pane.querySelector("[aria-current=true]") ?? pane).focus();
    $("#announcement").textContent = heading.textContent;
  }

  addFigures(parent, node) {
    const figure = (number, words, attributes = {}) => {
      const item = add(parent, "span", attributes);
      add(item, "b", {}, number);
      item.append(` ${words}`);
      return item;
    };
    const { ms, flops, peak, numbers, strategy } = node.group ?? node;
    if (ms) figure(duration(ms), `${(100 * ms / run.ms).toFixed(1)}% of the run`);
    if (flops && ms) figure(rounded(flops / ms / 1e6), "GFLOP/s");
    else if (flops) figure(arithmetic(flops), "");
    if (!ms || !peak) return;
    const share = flops / ms / 1e6 / peak, isWinograd = strategy.includes("winograd");
    const item = figure(
      `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`,
      `of the ${numbers} peak${isWinograd ? ", as a direct sum" : ""}`,
      { id: "peak", title: `This machine reaches ${rounded(peak)} GFLOP/s on ${numbers}` },
    );
    item.prepend(add(item, "meter", { value: share, "aria-hidden": true }));
  }

  addValues(parent, heading, values, sourceOf) {
    if (!values.length) return;
    add(parent, "h3", {}, heading);
    const table = add(parent, "table", { "aria-label": heading });
    for (const value of values) {
      const row = add(table, "tr"), source = sourceOf(value);
      add(row, "td", {}, value.role);
      add(row, "td", { class: "type" }, value.type);
      const cell = add(row, "td", { title: `${value.name} ${value.contents}`.trim() });
      if (value.contents) cell.append(`= ${value.contents} `);
      if (source) this.addLink(cell, `${kindOf(source)} ${source.short}`, () => select(source));
      else if (!value.contents) cell.append(value.name);
    }
  }

  addAttributes(parent, attributes) {
    if (!attributes.length) return;
    add(parent, "h3", {}, "Attributes");
    const settings = attributes.map(([name, value]) => `${name} = ${value}`);
    this.addSettings(add(parent, "code", { id: "attributes" }), settings);
  }

  /** Lines break between the settings, and within one only if it is too long. */
  addSettings(parent, settings) {
    settings.forEach((text, k) => {
      add(parent, "span", { class: "setting" }, k + 1 < settings.length ? `${text},` : text);
      parent.append(" ");
    });
  }

  addGroup(parent, node) {
    const { kernels = [], members = [], flops } = node.group ?? {};
    const ordered = [...members].sort((a, b) => a.id - b.id);
    if (members.length > 1) this.addNodes(parent, `${members.length} nodes, fused`, ordered);
    if (isPort(node)) return;
    const heading = add(parent, "h3", {}, kernels.length > 1 ? "Kernels" : "Kernel");
    if (flops && run) add(heading, "span", {}, `, ${arithmetic(flops)}`);
    for (const { name, schedules, ms } of kernels) {
      const kernel = add(add(parent, "p", { class: "kernel" }), "code");
      this.addLink(kernel, `@${name}`, () => this.code.showKernel(name));
      if (ms && kernels.length > 1) kernel.append(` ${duration(ms)}`);
      for (const text of new Set(schedules)) {
        this.addSettings(add(kernel, "div"), `#ll.schedule${text}`.split(/, (?=[a-z])/));
      }
    }
    const problem = stages.find((stage) => stage.name === "kernels")?.error;
    if (!kernels.length) add(parent, "p", { class: "faint" }, problem ?? NO_KERNEL);
  }

  addNodes(parent, heading, listed) {
    if (!listed.length) return;
    add(parent, "h3", {}, heading);
    const list = add(parent, "div", { class: "members", role: "group", "aria-label": heading });
    for (const node of listed) {
      const attributes = { title: node.name, "aria-current": node === selected };
      add(list, "button", { ...attributes, onclick: () => select(node) }, kindOf(node));
    }
  }

  addLink(parent, text, action) {
    const onclick = (event) => {
      event.preventDefault();
      action();
    };
    add(parent, "a", { href: "#", onclick }, text);
  }
}
