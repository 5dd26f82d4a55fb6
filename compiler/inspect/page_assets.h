// The page's style sheet and script.
#pragma once

#include <string_view>

namespace kiln::inspect {

inline constexpr std::string_view page_style = R"css(
:root { color-scheme: light dark; --ink: #1d232a; --dim: #626c77; --paper: #fff; --panel: #f6f7f9; --rule: #d8dce1;
  --link: #b4450c; --near: #fff1d6; --chosen: #ffd98a;
  --load: #b5d9f7; --store: #c9c4f5; --gemm: #ffc89b; --compute: #c4e8bf; --sync: #f5c2cb; --control: #e2e5e9; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e6ea; --dim: #98a2ad; --paper: #15181c; --panel: #1d2126; --rule: #363c44;
    --link: #ffa368; --near: #39321f; --chosen: #5e4a17; } }
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 16px 24px 48px; max-width: 1700px; color: var(--ink); background: var(--paper);
  font: 14px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 22px; } h2 { margin: 28px 0 8px; font-size: 17px; } h3 { margin: 14px 0 4px; font-size: 14px; }
small, figcaption, dt, .quiet { color: var(--dim); font-weight: normal; }
a { color: var(--link); } h3 a { font-size: 12px; font-weight: normal; }
nav a { margin-right: 14px; }
dl { display: flex; flex-wrap: wrap; gap: 6px 32px; margin: 10px 0; } dd { margin: 0; }
td { padding: 1px 16px 1px 0; vertical-align: top; } td:first-child { white-space: nowrap; }
.panes { display: grid; grid-template-columns: 1fr 1fr; gap: 12px; }
@media (max-width: 900px) { .panes { grid-template-columns: 1fr; } }
.pane { position: relative; height: 72vh; overflow: auto; background: var(--panel); border: 1px solid var(--rule);
  font: 12px/1.5 ui-monospace, monospace; }
.pane h3 { position: sticky; top: 0; left: 0; margin: 0; padding: 4px 10px; background: var(--rule); font-size: 12px; }
.pane div { padding: 0 10px 0 12em; text-indent: -12em; white-space: pre-wrap; overflow-wrap: anywhere;
  color: var(--dim); }
.pane div::before { content: attr(data-number); display: inline-block; width: 4em; margin-right: 1em;
  padding-right: .6em; border-right: 3px solid transparent; text-align: right; text-indent: 0; color: var(--dim); }
.pane summary { padding: 4px 10px; color: var(--link); cursor: pointer; }
.pane div[data-place] { color: var(--ink); cursor: pointer; }
.pane div[data-place]::before { border-color: var(--link); }
.near { background: var(--near); } .chosen { background: var(--chosen); }
.figures { display: flex; flex-wrap: wrap; gap: 8px 28px; align-items: start; }
figure { margin: 6px 0; } figcaption { font-size: 12px; }
svg { max-width: 100%; height: auto; } rect { stroke: var(--paper); }
text { font: 10px ui-monospace, monospace; dominant-baseline: central; text-anchor: middle; fill: var(--dim);
  pointer-events: none; }
text.in { fill: #1d232a; } text.before { text-anchor: end; }
.roles { display: grid; grid-auto-flow: column; grid-auto-columns: minmax(0, 720px); gap: 24px; }
.step { display: flex; gap: 8px; align-items: baseline; padding: 1px 0; } .step a { margin-left: auto; }
.step i { flex: none; align-self: stretch; width: 12px; margin: -1px 0; border-right: 2px solid var(--rule); }
.kind { flex: none; width: 72px; border-radius: 3px; background: var(--control); color: #1d232a; text-align: center;
  font-size: 12px; }
.load { background: var(--load); } .store { background: var(--store); } .gemm { background: var(--gemm); }
.compute { background: var(--compute); } .wait, .signal, .barrier { background: var(--sync); }
)css";

/// Everything that stems from one line of the author's has the same `data-place`, which is that line's `id`.
inline constexpr std::string_view page_script = R"js(
const placeOf = event => event.target.closest("[data-place]")?.dataset.place;
const linesOf = (root, place) => [...root.querySelectorAll("[data-place]")].filter(e => e.dataset.place === place);

function mark(place, style) {
  for (const line of document.querySelectorAll("." + style)) line.classList.remove(style);
  for (const line of linesOf(document, place)) line.classList.add(style);
}

function reveal(line, above = 1 / 3) {
  const pane = line?.closest(".pane");
  if (pane) pane.scrollTop = line.offsetTop - pane.clientHeight * above;
}

// Choosing a line again moves on to the next stretch of CUDA that came from it.
let chosen, stretch;
function choose(place, clickedPane) {
  stretch = place === chosen ? stretch + 1 : 0;
  chosen = place;
  mark(place, "chosen");
  const cuda = document.getElementById("cuda");
  const starts = linesOf(cuda, place).filter(line => line.previousElementSibling.dataset.place !== place);
  if (clickedPane !== cuda) reveal(starts[stretch % starts.length]);
  if (clickedPane?.id !== "program") reveal(document.getElementById(place));
  if (!clickedPane) document.getElementById("source").scrollIntoView();
}

document.addEventListener("mouseover", event => mark(placeOf(event), "near"));
document.addEventListener("click", event => {
  const place = placeOf(event);
  if (!place || !getSelection().isCollapsed) return;
  event.preventDefault();
  choose(place, event.target.closest(".pane"));
});

reveal(document.querySelector("#program [data-place]"), 0.06);
const linked = document.getElementById(location.hash.slice(1))?.dataset.place;
if (linked) choose(linked);
)js";

}  // namespace kiln::inspect
