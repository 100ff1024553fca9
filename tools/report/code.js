// The IR of each stage, with the selected node's lines lit.

const BLOCK = 100, LONGEST_COLOURED = 4000;
const FUNCTION = /^\s*(func\.func|define) /;
const TOKEN = new RegExp([
  /(?<text>"(?:[^"\\]|\\.)*")/,
  /(?<symbol>@[\w.$]+)/,
  /(?<value>[%#!^][\w.$]+)/,
  /(?<type>\b(?:tensor|memref|vector)<[^<>]*>|<\d+ x \w+>|\b(?:[iu]\d+|b?f\d+|index|float|ptr)\b)/,
  /(?<op>\b[a-z_]+\.[A-Za-z_][\w.]*)/,
].map((pattern) => pattern.source).join("|"), "g");

/**
 * One stage. All of its text is in the document, for the browser to find and select. But it can
 * have a hundred thousand lines, so a block of them gets its elements only when it comes into view.
 */
class Listing {
  constructor({ name, lines, owners }, view) {
    Object.assign(this, { lines, owners, view, cursor: 0, places: [], place: 0, pattern: null });
    this.pane = add($("#code"), "div", {
      id: `stage-${name}`, class: "listing", role: "tabpanel", tabindex: 0, "aria-label": name,
      style: `--gutter: ${String(lines.length).length + 2}ch`,
    });
    const observer = new IntersectionObserver((entries) => {
      for (const { isIntersecting, target } of entries) {
        if (isIntersecting) this.draw(this.blocks.indexOf(target));
      }
    }, { root: this.pane, rootMargin: "600px" });
    this.blocks = [];
    for (let k = 0; k < lines.length; k += BLOCK) {
      const text = lines.slice(k, k + BLOCK).join("\n");
      this.blocks.push(add(this.pane, "div", { class: "block" }, text));
      observer.observe(this.blocks.at(-1));
    }
    this.pane.onclick = ({ target }) => {
      const line = target.closest(".line");
      if (line && getSelection().isCollapsed) this.choose(line.dataset.number - 1);
    };
    onKeys(this.pane, {
      ...rowKeys((rows) => this.goTo(clamp(this.cursor + rows, 0, lines.length - 1), false)),
      Enter: () => this.choose(this.cursor),
    });
  }

  draw(number) {
    const block = this.blocks[number];
    if (!block || block.classList.contains("drawn")) return;
    block.classList.add("drawn");
    block.replaceChildren();
    this.lines.slice(number * BLOCK, (number + 1) * BLOCK).forEach((text, k) => {
      const style = `--hang: ${Math.min(text.search(/\S|$/) + 4, 24)}ch`;
      const attributes = { class: "line", style, "data-number": number * BLOCK + k + 1 };
      this.paint(add(block, "div", attributes));
    });
  }

  /** Writes a line's text, in colours, or with the matches of the search marked. */
  paint(line) {
    const k = line.dataset.number - 1, text = this.lines[k];
    const matches = this.pattern ? [...text.matchAll(this.pattern)] : [];
    const spans = matches.length || text.length > LONGEST_COLOURED ? matches : text.matchAll(TOKEN);
    let end = 0;
    line.replaceChildren();
    for (const { 0: word, index, groups: kinds } of spans) {
      line.append(text.slice(end, index));
      if (kinds) add(line, "span", { class: Object.keys(kinds).find((x) => kinds[x]) }, word);
      else add(line, "mark", {}, word);
      end = index + word.length;
    }
    line.append(text.slice(end));
    this.light(line);
  }

  light(line) {
    const owners = sets[this.owners[line.dataset.number - 1]];
    line.classList.toggle("owned", owners.length > 0);
    line.classList.toggle("lit", owners.includes(selected.id));
  }

  /** A line of several nodes goes through them, time after time. */
  choose(k) {
    const owners = sets[this.owners[k]];
    this.goTo(k, false);
    const next = owners[wrap(owners.indexOf(selected.id) + 1, owners.length)];
    if (owners.length) select(nodes[next], this.view);
  }

  goTo(k, toTop = true) {
    const number = Math.floor(k / BLOCK), { pane } = this;
    for (const near of [number - 1, number, number + 1]) this.draw(near);
    const line = this.blocks[number].children[(this.cursor = k) % BLOCK];
    pane.querySelector(".cursor")?.classList.remove("cursor");
    line.classList.add("cursor");
    const { top, bottom } = line.getBoundingClientRect(), frame = pane.getBoundingClientRect();
    if (toTop) pane.scrollTop += top - frame.top - 32;
    else pane.scrollTop += Math.min(top - frame.top, Math.max(0, bottom - frame.bottom));
    return line;
  }

  /** Finds the runs of the selected node's lines, and starts at its kernel or at the longest. */
  findPlaces() {
    const isLit = sets.map((set) => set.includes(selected.id));
    const places = (this.places = []);
    this.owners.forEach((set, k) => {
      if (!isLit[set]) return;
      const isFunction = FUNCTION.test(this.lines[k]), follows = isLit[this.owners[k - 1]];
      if (isFunction || !follows) places.push({ start: k, length: 0, isFunction });
      places.at(-1).length++;
    });
    const name = `${selected.group?.kernels[0]?.name}(`;
    this.place = places.findIndex((x) => x.isFunction && this.lines[x.start].includes(name));
    if (this.place < 0) {
      this.place = places.reduce((best, x, k) => (x.length > places[best].length ? k : best), 0);
    }
    for (const line of this.pane.querySelectorAll(".line")) this.light(line);
  }

  /** Gives the line of each match, and its number within that line. */
  search(text) {
    const pattern = text ? new RegExp(text.replace(/[^\w\s]/g, "\\$&"), "gi") : null;
    if (String(pattern) !== String(this.pattern)) {
      this.pattern = pattern;
      for (const line of this.pane.querySelectorAll(".line")) this.paint(line);
    }
    if (!pattern) return [];
    return this.lines.flatMap((line, k) => line.match(pattern)?.map((_, n) => [k, n]) ?? []);
  }
}

class CodeView {
  constructor() {
    this.listings = [];
    this.tabs = stages.map(({ name }, k) => add($("#tabs"), "button", {
      role: "tab", title: `Show this stage (${k + 1})`, onclick: () => this.open(k),
    }, name));
    const turn = (step) => () => {
      this.open(wrap(this.stage + step, stages.length));
      this.tabs[this.stage].focus();
    };
    onKeys($("#tabs"), { ArrowLeft: turn(-1), ArrowRight: turn(1) });
    $("#previous").onclick = () => this.showPlace(-1);
    $("#next").onclick = () => this.showPlace(1);
    $("#copy").onclick = () => this.copy();
    $("#search").oninput = () => this.search(true);
    onKeys($("#search"), { Enter: ({ shiftKey }) => this.showMatch(shiftKey ? -1 : 1) });
    this.stage = Math.max(0, stages.findIndex(({ name, error }) => name === "kernels" && !error));
  }

  open(stage) {
    const hadFocus = this.listing?.pane === document.activeElement;
    this.listing?.pane.toggleAttribute("hidden", true);
    this.listing = this.listings[(this.stage = stage)] ??= new Listing(stages[stage], this);
    this.listing.pane.hidden = false;
    if (hadFocus) this.listing.pane.focus();
    this.tabs.forEach((tab, k) => {
      tab.setAttribute("aria-selected", k === stage);
      tab.tabIndex = k === stage ? 0 : -1;
    });
    this.search(false);
    this.show(selected, false);
  }

  show(node, isFromHere) {
    if (!this.listing) return this.open(this.stage);
    const { listing } = this;
    listing.findPlaces();
    if (isFromHere) listing.place = listing.places.findLastIndex((x) => x.start <= listing.cursor);
    this.showPlace(0, !isFromHere);
  }

  showPlace(step, scrolls = true) {
    const { listing } = this, { places } = listing;
    $("#previous").disabled = $("#next").disabled = !places.length;
    $("#places").textContent = "no lines of this node";
    if (!places.length) return;
    const { start, length } = places[(listing.place = wrap(listing.place + step, places.length))];
    const which = places.length > 1 ? `, place ${listing.place + 1} of ${places.length}` : "";
    $("#places").textContent = counted(length, "line") + which;
    if (scrolls) listing.goTo(start);
  }

  showKernel(name) {
    this.open(stages.findIndex((stage) => stage.name === "kernels"));
    this.listing.goTo(this.listing.lines.findIndex((line) => line.includes(`private @${name}(`)));
    this.listing.pane.focus();
  }

  /** The first match is the one at or after the cursor. */
  search(scrolls) {
    this.matches = this.listing.search($("#search").value);
    this.match = Math.max(0, this.matches.findIndex(([k]) => k >= this.listing.cursor));
    this.showMatch(0, scrolls);
  }

  showMatch(step, scrolls = true) {
    const { matches } = this;
    $("#code mark.current")?.classList.remove("current");
    $("#matches").textContent = $("#search").value && "no match";
    if (!matches.length) return;
    const [k, number] = matches[(this.match = wrap(this.match + step, matches.length))];
    $("#matches").textContent = `${this.match + 1} of ${matches.length}`;
    if (!scrolls) return;
    const mark = this.listing.goTo(k).querySelectorAll("mark")[number];
    mark.classList.add("current");
    mark.scrollIntoView({ block: "nearest" });
  }

  /** A page that is served without TLS has no clipboard, so there the text is only selected. */
  async copy() {
    const { lines, pane } = this.listing;
    try {
      await navigator.clipboard.writeText(`${lines.join("\n")}\n`);
      $("#matches").textContent = `copied ${counted(lines.length, "line")}`;
    } catch {
      getSelection().selectAllChildren(pane);
      $("#matches").textContent = "selected: press Ctrl+C";
    }
  }
}
