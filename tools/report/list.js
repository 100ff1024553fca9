// The nodes, the costliest first.

class ListView {
  constructor() {
    this.list = $("#list");
    this.rows = new Map(byCost.map((node) => [node, this.addRow(node)]));
    const filter = $("#filter");
    filter.oninput = () => this.filter(filter.value);
    this.filter("");
    const enter = () => {
      this.move(-Infinity);
      this.list.focus();
    };
    onKeys(filter, { Enter: enter, ArrowDown: enter });
    onKeys(this.list, rowKeys((rows) => this.move(rows)));
  }

  addRow(node) {
    const row = add(this.list, "div", {
      id: `node-${node.id}`, class: "row", role: "option", "aria-selected": false,
      title: node.name, onclick: () => select(node, this),
    });
    const cost = costOf(node), style = `--share: ${100 * relativeCost(node)}%`;
    if (cost) add(row, "span", { class: "cost", style }, run ? duration(cost) : arithmetic(cost));
    else add(row, "span", { class: "cost faint" }, leaderOf(node) === node ? "" : "fused");
    add(row, "span", { class: "op" }, kindOf(node));
    add(row, "span", { class: "name" }, node.short);
    return row;
  }

  /** Keeps the nodes that have all of the words. */
  filter(text) {
    const words = text.toLowerCase().split(/\s+/);
    this.shown = byCost.filter((node) => {
      const own = `${node.name} ${node.op}`.toLowerCase();
      const kernels = node.group?.kernels.map((kernel) => kernel.name).join(" ") ?? "";
      // A kernel's name lists the ops of its group, so only a word with a "_" is looked for in it.
      return words.every((x) => own.includes(x) || (x.includes("_") && kernels.includes(x)));
    });
    const shown = new Set(this.shown), leaders = new Set(this.shown.map(leaderOf));
    const cost = [...leaders].reduce((sum, leader) => sum + costOf(leader), 0);
    for (const [node, row] of this.rows) row.hidden = !shown.has(node);
    const total = run ? duration(cost) : arithmetic(cost);
    $("#listed").textContent = text ? `${shown.size} found${cost ? `, ${total}` : ""}` : "";
  }

  move(rows) {
    const position = clamp(this.shown.indexOf(selected) + rows, 0, this.shown.length - 1);
    if (this.shown.length) select(this.shown[position], this);
  }

  show(node) {
    const row = this.rows.get(node);
    $("#list [aria-selected=true]")?.setAttribute("aria-selected", false);
    row.setAttribute("aria-selected", true);
    this.list.setAttribute("aria-activedescendant", row.id);
    row.scrollIntoView({ block: "nearest", container: "nearest" });
  }
}
