// Documents' text only ever enters the page through textContent and text nodes.
const $ = (selector) => document.querySelector(selector);
let columns = [];
let running;
let timer;

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto" }, properties);
}

async function ask(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  $("#unlock").hidden = response.status !== 401;
  $("#search").hidden = response.status === 401;
  if (response.status === 401) {
    $("#key").focus();
    throw new Error(key ? "That key was not accepted." : "This server needs its API key.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

function complain(error) {
  if (error.name === "AbortError") return;
  $("#status").textContent = error instanceof TypeError ? "The server cannot be reached." : error.message;
}

const titleOf = (hit) => String(hit.metadata.title ?? hit.metadata.question ?? hit.id);

async function open(index, hit) {
  const { text } = await ask(`api/document?${new URLSearchParams({ index, id: hit.id })}`);
  const start = text.indexOf(hit.passage);
  const mark = element("mark", hit.passage);
  const parts = start < 0 ? [text] : [text.slice(0, start), mark, text.slice(start + hit.passage.length)];
  $("#document-title").textContent = titleOf(hit);
  $("#document-text").replaceChildren(...parts);
  $("dialog").showModal();
  mark.scrollIntoView({ block: "start" });
}

function item(index, hit) {
  const row = element("li");
  row.append(
    element("button", titleOf(hit), { onclick: () => open(index, hit).catch(complain) }),
    element("span", hit.score.toFixed(3), { className: "score", title: "Score" }),
    element("small", hit.source === titleOf(hit) ? "" : (hit.source ?? "")),
    element("p", hit.passage),
  );
  return row;
}

async function search() {
  clearTimeout(timer);
  running?.abort();
  const { signal } = (running = new AbortController());
  const query = $("#query").value.trim();
  const mode = $("#hybrid").checked ? "hybrid" : "semantic";
  history.replaceState(null, "", query ? `#${encodeURIComponent(query)}` : location.pathname);
  const started = performance.now();
  const request = (index) => ask("api/search", { method: "POST", signal, body: JSON.stringify({ query, mode, index }) });
  const answers = await Promise.all(columns.map(({ name }) => (query ? request(name) : { hits: [] })));
  if (signal.aborted) return;
  columns.forEach(({ name, list }, i) => list.replaceChildren(...answers[i].hits.map((hit) => item(name, hit))));
  const found = answers.some(({ hits }) => hits.length) ? "Results" : "No results";
  $("#status").textContent = query ? `${found} in ${Math.round(performance.now() - started)} ms` : "";
}

async function start() {
  const { indexes, mode } = await ask("api/indexes");
  $("#hybrid").checked = mode === "hybrid";
  $("main").replaceChildren();
  columns = indexes.map(({ name, model, documents }) => {
    const [section, heading, list] = [element("section"), element("h2", name), element("ol")];
    heading.append(element("small", `${documents.toLocaleString()} documents · ${model}`));
    section.append(heading, list);
    $("main").append(section);
    return { name, list };
  });
  $("#query").value ||= decodeURIComponent(location.hash.slice(1));
  $("#query").focus();
  await search();
}

$("#search").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(() => search().catch(complain), 80);
};
$("#search").onsubmit = (event) => {
  event.preventDefault();
  search().catch(complain);
};
$("#unlock").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("#key").value.trim());
  start().catch(complain);
};
document.onkeydown = (event) => {
  if ($("dialog").open) return;
  const stops = [$("#query"), ...document.querySelectorAll("li button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const slash = event.key === "/" && event.target.tagName !== "INPUT";
  const next = step ? stops[stops.indexOf(event.target) + step] : slash && stops[0];
  if (next) {
    event.preventDefault();
    next.focus();
  }
};
start().catch(complain);
