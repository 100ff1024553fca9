// The graph, which zooms and drags, and its overview.

const READABLE = 0.7, CLOSEST = 3, ZOOM_STEP = 1.4, PAN_STEP = 80, DRAG_PIXELS = 4;
const MARGIN = 16, TOOLS = 44;

const rectangle = ([x, y, width, height]) => ({ x, y, width, height });
const middle = ([x, y, width, height]) => ({ x: x + width / 2, y: y + height / 2 });
const caption = (node) => (isPort(node) ? node.short : kindOf(node));
const heat = (node) => `--heat: ${Math.round(62 * relativeCost(leaderOf(node)) ** 0.7)}%`;

class GraphView {
  constructor() {
    this.svg = $("#drawing");
    this.centre = { x: layout.width / 2, y: layout.height / 2 };
    this.scale = 1;
    this.choices = [];
    this.parts = new Map(nodes.map((node) => [node, []]));
    this.boxes = new Map();
    this.outlines = new Map();
    this.drawScene($("#scene"));
    this.drawOverview($("#overview"));
    this.followPointer();
    this.followKeys();
    new ResizeObserver(() => (this.isFitted ? this.fit() : this.move())).observe(this.svg);
  }

  drawScene(scene) {
    const chooses = (node) => ({ onclick: () => select(node, this) });
    for (const [id, place] of Object.entries(layout.outlines)) {
      const { group } = nodes[id], style = heat(nodes[id]);
      const outline = add(scene, "g", { class: "group", style, ...chooses(nodes[id]) });
      add(outline, "rect", { ...rectangle(place), rx: 8 });
      add(outline, "title", {}, group.kernels[0].name);
      this.outlines.set(group, outline);
    }
    for (const [end, others, [x, y, ...curve]] of layout.edges) {
      const edge = add(scene, "path", { class: "edge", d: `M${x} ${y}C${curve.join(" ")}` });
      for (const id of [end, ...others]) this.parts.get(nodes[id]).push(edge);
    }
    for (const [id, [x, y, width]] of Object.entries(layout.outlines)) {
      const name = clipped(nodes[id].group.kernels[0].name, Math.floor((width - 10) / 5.5));
      add(scene, "text", { class: "name", style: heat(nodes[id]), x: x + 6, y: y + 8 }, name);
    }
    for (const [id, ids, place] of layout.labels) {
      const others = ids.map((k) => nodes[k]), [other] = others;
      const label = add(scene, "g", { class: "label", onclick: () => this.step(others) });
      const more = others.length > 1 ? ` +${others.length - 1}` : "";
      const name = clipped(caption(other), 14 - more.length);
      add(label, "rect", rectangle(place));
      add(label, "text", middle(place), `${other.id < id ? "from" : "to"} ${name}${more}`);
      add(label, "title", {}, others.map((node) => node.name).join("\n"));
    }
    for (const [id, place] of Object.entries(layout.boxes)) {
      const node = nodes[id], box = add(scene, "g", { class: "box", ...chooses(node) });
      if (isPort(node)) box.classList.add("port");
      if (!this.outlines.has(node.group)) box.setAttribute("style", heat(node));
      add(box, "rect", { ...rectangle(place), rx: isPort(node) ? 12 : 4 });
      const words = clipped(caption(node), 24), text = add(box, "text", middle(place), words);
      if (words.length > 14) text.style.fontSize = `${175 / words.length}px`;
      add(box, "title", {}, node.name);
      this.boxes.set(node, box);
      this.parts.get(node).push(box);
    }
  }

  /** The area of a dot is its group's cost. */
  drawOverview(svg) {
    const { width, height, boxes } = layout, unit = Math.max(width, height) / 100, pad = 5 * unit;
    svg.setAttribute("viewBox", `${-pad} ${-pad} ${width + 2 * pad} ${height + 2 * pad}`);
    const shapes = Object.values(boxes).map(([x, y, w, h]) => `M${x} ${y}h${w}v${h}h${-w}z`);
    add(svg, "path", { d: shapes.join("") });
    for (const node of byCost.filter((x) => costOf(x) && x.id in boxes)) {
      const { x, y } = middle(boxes[node.id]);
      add(svg, "circle", { cx: x, cy: y, r: 4 * unit * Math.sqrt(relativeCost(node)) });
    }
    this.frame = add(svg, "rect", { class: "view" });
    this.here = add(svg, "circle", { class: "here", r: unit });
    svg.onpointerdown = svg.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      svg.setPointerCapture(event.pointerId);
      const point = new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());
      this.move(point, Math.max(this.scale, READABLE));
    };
  }

  followPointer() {
    const { svg } = this;
    let grip = null;
    svg.onpointerdown = (event) => (grip = { event, centre: this.centre });
    svg.onpointerup = svg.onpointercancel = () => (grip = null);
    svg.onpointermove = (event) => {
      if (!grip || !event.buttons) return;
      const dx = event.x - grip.event.x, dy = event.y - grip.event.y;
      // Once the pointer is captured, letting go is no click on a node.
      if (Math.hypot(dx, dy) > DRAG_PIXELS) svg.setPointerCapture(event.pointerId);
      this.move({ x: grip.centre.x - dx / this.scale, y: grip.centre.y - dy / this.scale });
    };
    svg.onwheel = (event) => {
      event.preventDefault();
      const { x, y, width, height } = svg.getBoundingClientRect();
      const pixels = event.deltaY * (event.deltaMode ? 20 : event.ctrlKey ? 5 : 1);
      this.zoom(Math.exp(-pixels / 400), event.x - x - width / 2, event.y - y - height / 2);
    };
    $("#zoom-in").onclick = () => this.zoom(ZOOM_STEP);
    $("#zoom-out").onclick = () => this.zoom(1 / ZOOM_STEP);
    $("#fit").onclick = () => this.fit();
  }

  followKeys() {
    const arrow = (dx, dy, action) => (event) => {
      const { x, y } = this.centre, step = PAN_STEP / this.scale;
      if (event.shiftKey) this.move({ x: x + dx * step, y: y + dy * step });
      else action();
    };
    onKeys(this.svg, {
      ArrowUp: arrow(0, -1, () => this.step(selected.sources)),
      ArrowDown: arrow(0, 1, () => this.step(selected.readers)),
      ArrowLeft: arrow(-1, 0, () => this.sidestep(-1)),
      ArrowRight: arrow(1, 0, () => this.sidestep(1)),
    });
  }

  /** Goes to the nearest of these nodes, and keeps the others for `sidestep`. */
  step(candidates) {
    const drawn = candidates.filter((node) => this.boxes.has(node));
    const choices = drawn.length ? drawn : candidates;
    if (!choices.length) return;
    const distance = (node) => Math.abs(node.id - selected.id);
    const x = (node) => layout.boxes[node.id]?.[0] ?? 0;
    select(choices.reduce((a, b) => (distance(b) < distance(a) ? b : a)), this);
    this.choices = [...choices].sort((a, b) => x(a) - x(b));
    this.reveal(selected, false);
  }

  sidestep(direction) {
    const siblings = selected.sources.flatMap((node) => node.readers);
    const choices = this.choices.length ? this.choices : [...new Set(siblings)];
    const drawn = choices.filter((node) => this.boxes.has(node));
    if (drawn.length) this.step([drawn[wrap(drawn.indexOf(selected) + direction, drawn.length)]]);
    this.choices = choices;
  }

  get fitting() {
    const { clientWidth, clientHeight } = this.svg;
    const across = (clientWidth - 2 * MARGIN) / layout.width;
    return clamp(Math.min(across, (clientHeight - 2 * MARGIN) / layout.height), 1e-3, 1);
  }

  fit() {
    this.move({ x: layout.width / 2, y: layout.height / 2 }, this.fitting);
    this.isFitted = true;
  }

  /** What is at that offset from the middle of the pane stays there. */
  zoom(factor, dx = 0, dy = 0) {
    const scale = clamp(this.scale * factor, this.fitting, CLOSEST);
    const shift = 1 / this.scale - 1 / scale;
    this.move({ x: this.centre.x + dx * shift, y: this.centre.y + dy * shift }, scale);
  }

  move(centre = this.centre, scale = this.scale) {
    this.centre = { x: clamp(centre.x, 0, layout.width), y: clamp(centre.y, 0, layout.height) };
    Object.assign(this, { scale, isFitted: false });
    const width = this.svg.clientWidth / scale, height = this.svg.clientHeight / scale;
    this.view = { x: this.centre.x - width / 2, y: this.centre.y - height / 2, width, height };
    const { x, y } = this.view;
    $("#scene").setAttribute("transform", `scale(${scale}) translate(${-x} ${-y})`);
    $("#overview").classList.toggle("needless", this.fitting >= READABLE && scale <= 1);
    for (const [name, value] of Object.entries(this.view)) this.frame.setAttribute(name, value);
  }

  /** Brings a node into view, at a size that can be read. */
  reveal(node, centres) {
    if (!this.boxes.has(node)) return;
    const point = middle(layout.boxes[node.id]), { width, height } = this.view ?? {};
    const isClear = Math.abs(point.x - this.centre.x) < width / 4
      && Math.abs(point.y - this.centre.y) < height / 3;
    if (this.fitting >= READABLE && this.scale <= 1) this.fit();
    else if (this.scale < READABLE) this.approach(point, 1);
    else if (centres || !isClear) this.approach(point, this.scale);
  }

  /** Centres on a point, as far as that leaves no empty room above or below the drawing. */
  approach({ x, y }, scale) {
    const reach = Math.min((this.svg.clientHeight / 2 - TOOLS) / scale, layout.height / 2);
    this.move({ x, y: clamp(y, reach, layout.height - reach) }, scale);
  }

  show(node, isFromHere) {
    this.choices = [];
    for (const old of $$("#scene .lit, #scene .fellow")) old.classList.remove("lit", "fellow");
    for (const part of this.parts.get(node)) part.classList.add("lit");
    for (const fellow of node.group?.members ?? []) this.boxes.get(fellow)?.classList.add("fellow");
    this.outlines.get(node.group)?.classList.add("lit");
    const shown = [node, leaderOf(node), ...node.readers].find((x) => this.boxes.has(x));
    this.here.toggleAttribute("hidden", !shown);
    if (!shown) return;
    const { x, y } = middle(layout.boxes[shown.id]);
    this.here.setAttribute("cx", x);
    this.here.setAttribute("cy", y);
    if (!isFromHere || this.scale < READABLE) this.reveal(shown, true);
  }
}
