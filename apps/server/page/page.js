"use strict";
// Text reaches the page only as text nodes, so nothing that a model writes is taken for HTML.

const [key, model, clear, error, text, pictures, send] =
  ["key", "model", "clear", "error", "text", "pictures", "send"].map((id) => document.getElementById(id));
const log = document.querySelector("main");
const form = document.querySelector("form");
let messages = [];
let running = null; // the AbortController of the answer that is being written

function add(parent, tag, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

async function request(path, options = {}) {
  const headers = key.value ? { Authorization: `Bearer ${key.value}` } : {};
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) key.hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function listModels() {
  try {
    const { data } = await (await request("v1/models")).json();
    model.replaceChildren(...data.map(({ id }) => new Option(id)));
    pictures.hidden = !data[0].takes_images;
    error.textContent = "";
  } catch (failure) {
    error.textContent = failure.message;
  }
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", next = await reader.read(); !next.done; next = await reader.read()) {
    const whole = (rest + next.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole) {
      if (event === "data: [DONE]") return;
      yield JSON.parse(event.slice("data: ".length));
    }
  }
  throw new Error("the server has gone");
}

function describeSpeed(usage, start, first, end) {
  const rate = (tokens, milliseconds) => (1000 * tokens / Math.max(milliseconds, 1)).toFixed(1);
  const read = usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens;
  const written = usage.completion_tokens;
  return `read ${read} tokens at ${rate(read, first - start)} a second; wrote ${written}` +
    (written > 1 ? ` at ${rate(written - 1, end - first)} a second` : "");
}

async function answer(chat, article) {
  const [reasoning, content, speed] = ["reasoning", "content", "speed"].map((name) => add(article, "div", name));
  const body = JSON.stringify({ model: model.value, messages: chat, stream: true, stream_options: { include_usage: true } });
  const start = performance.now();
  let first = null;
  const response = await request("v1/chat/completions", { method: "POST", body, signal: running.signal });
  for await (const event of events(response)) {
    if (event.error) throw new Error(event.error.message);
    const delta = event.choices[0]?.delta ?? {};
    if (!delta.role) first ??= performance.now();
    reasoning.append(delta.reasoning_content ?? "");
    content.append(delta.content ?? "");
    if (event.usage) speed.append(describeSpeed(event.usage, start, first, performance.now()));
    log.scrollTop = log.scrollHeight;
  }
}

async function converse() {
  const typed = text.value;
  const [question, reply] = ["user", "assistant"].map((role) => add(log, "article", role));
  const chat = [...messages];
  try {
    const urls = await Promise.all([...pictures.files].map(dataUrl));
    for (const url of urls) Object.assign(add(question, "img"), { src: url, alt: "Your picture" });
    question.append(typed);
    const parts = [...urls.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text: typed }];
    chat.push({ role: "user", content: urls.length > 0 ? parts : typed });
    text.value = error.textContent = "";
    await answer(chat, reply);
  } catch (failure) {
    if (failure.name !== "AbortError") {
      // The message goes back into the form, so that it can be sent again.
      error.textContent = failure.message;
      text.value ||= typed;
      return [question, reply].forEach((article) => article.remove());
    }
  }
  pictures.value = "";
  messages = [...chat, { role: "assistant", content: reply.querySelector(".content").textContent }];
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  if (!text.value.trim() && pictures.files.length === 0) return;
  running = new AbortController();
  [send.textContent, clear.disabled] = ["Stop", true];
  await converse();
  running = null;
  [send.textContent, clear.disabled] = ["Send", false];
};

text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) form.requestSubmit();
};

clear.onclick = () => {
  messages = [];
  log.replaceChildren();
};

key.onchange = listModels;
listModels();
