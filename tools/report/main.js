// Puts the page together, and gives it the keys that work anywhere.

function summary() {
  const kernels = new Set(groups.flatMap((group) => group.kernels.map((kernel) => kernel.name)));
  return [
    counted(nodes.filter((node) => !isPort(node)).length, "node"),
    `${counted(kernels.size, "kernel")} for ${cpu}`,
    run ? `${duration(run.ms)} on ${run.backend}` : "not run: give inputs to see times",
  ].join(" · ");
}

/** Lets a pane fill the window, or with none, puts it back. What it covers takes no focus. */
function expand(pane) {
  const chosen = pane?.classList.contains("expanded") ? null : pane;
  for (const section of $$("main section")) {
    section.classList.toggle("expanded", section === chosen);
    section.inert = Boolean(chosen) && section !== chosen;
    section.querySelector(".expand")?.setAttribute("aria-pressed", section === chosen);
  }
}

function focus(element) {
  if (element.closest("[inert]")) expand(null);
  element.focus();
  element.select?.();
}

function followKeys(code) {
  const click = (selector) => () => $(selector).click();
  const shortcuts = {
    g: () => focus($("#drawing")),
    l: () => focus($("#list")),
    d: () => focus($("#details")),
    i: () => focus(code.listing.pane),
    s: () => focus($("#search")),
    "/": () => focus($("#filter")),
    x: ({ target }) => expand($(".expanded") ?? target.closest("#code") ?? $("#graph")),
    n: click("#next"),
    p: click("#previous"),
    c: click("#copy"),
    f: click("#fit"),
    "+": click("#zoom-in"),
    "=": click("#zoom-in"),
    "-": click("#zoom-out"),
    "?": click("#help"),
    ...Object.fromEntries(stages.map((_, k) => [k + 1, () => code.open(k)])),
  };
  for (const [key, action] of Object.entries(shortcuts)) {
    onKeys(document, { [key]: (event) => !event.target.closest("input, dialog") && action(event) });
  }
  onKeys(document, {
    Escape: ({ target }) => {
      if (target.closest("dialog")) return false;
      if (target.id === "search") code.listing.pane.focus();
      else if (target.id === "filter") $("#list").focus();
      else expand(null);
    },
  });
}

function start() {
  document.title = $("h1").textContent = title;
  $("#summary").textContent = summary();
  $("#help").onclick = () => $("dialog").showModal();
  for (const button of $$(".expand")) button.onclick = () => expand(button.closest("section"));
  const code = new CodeView();
  watchers.push(new ListView(), new DetailsView(code), code);
  if (layout.error) add($("#graph"), "p", {}, layout.error);
  else watchers.push(new GraphView());
  followKeys(code);
  if (nodes.length) select(byCost.find((node) => node.group) ?? byCost[0]);
}

start();
