// The pages work without this script, except for the login link, live figures, going on at another
// namenode, text previews and uploads. Text from the cluster only ever goes into textContent.
"use strict";

const scripted = { "X-Requested-With": "script" };

function element(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

// The login link has its token in the fragment. The token is removed from the address before it is used.
function logInFromLink(form, foreign) {
  const token = location.hash.slice(1);
  if (location.pathname !== "/login" || !token || token === "main") {
    return;
  }
  history.replaceState(null, "", "/login");
  document.getElementById("ignored").hidden = !foreign;
  if (!foreign) {
    form.elements.token.value = token;
    form.submit();
  }
}

function words(text) {
  return text.split(" ").filter(Boolean);
}

// Returns the text of a reply. The error for a refusal has its status.
async function ask(address, options = {}) {
  const reply = await fetch(address, { headers: scripted, signal: AbortSignal.timeout(70000), ...options });
  const text = (await reply.text()).trim();
  if (!reply.ok) {
    throw Object.assign(new Error(text), { status: reply.status });
  }
  return text;
}

// Says whether a node's web server gives any answer.
function answers(origin) {
  const options = { method: "HEAD", mode: "no-cors", cache: "no-store", signal: AbortSignal.timeout(5000) };
  return fetch(`${origin}/static/icon.svg`, options).then(() => true, () => false);
}

async function firstThatAnswers(origins) {
  for (const origin of origins) {
    if (await answers(origin)) {
      return origin;
    }
  }
}

// Makes a node equal to a fresh one. What has not changed stays, and so does a selection in it.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) {
    return;
  }
  if (!(node instanceof Element) || node.nodeName !== fresh.nodeName || node.getAttribute("href") !== fresh.getAttribute("href")) {
    node.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (fresh.hasAttribute(name)) {
      node.setAttribute(name, fresh.getAttribute(name));
    } else {
      node.removeAttribute(name);
    }
  }
  const [olds, news] = [[...node.childNodes], [...fresh.childNodes]];
  olds.forEach((child, i) => (i < news.length ? patch(child, news[i]) : child.remove()));
  node.append(...news.slice(olds.length));
}

// Brings some sections up to date, from the page at an address.
async function refresh(sections, address = location.href) {
  const fresh = new DOMParser().parseFromString(await ask(address), "text/html");
  for (const section of sections) {
    const focused = section.contains(document.activeElement) && document.activeElement.getAttribute("href");
    patch(section, fresh.getElementById(section.id));
    if (focused && !section.contains(document.activeElement)) {
      section.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
  }
}

// The banner that says why the page is not current. Each of the two loops below reports under its own key.
const trouble = {
  silence: "",
  refusal: "",
  updated: new Date(),
  report(key, problem) {
    this[key] = problem;
    const worst = this.silence || this.refusal;
    const banner = document.getElementById("offline");
    const message = worst && `${worst} What you see is from ${this.updated.toLocaleTimeString()}.`;
    if (banner.firstChild.textContent !== message) {
      banner.firstChild.textContent = message;
    }
    banner.hidden = !worst;
    document.body.classList.toggle("outdated", Boolean(worst));
  },
};

// Waits, but not past the moment when the tab is shown or hidden.
function pause(milliseconds) {
  const woken = new AbortController();
  return new Promise((wake) => {
    document.addEventListener("visibilitychange", wake, { signal: woken.signal });
    setTimeout(wake, milliseconds);
  }).then(() => woken.abort());
}

// A page that cannot be refreshed says so, or the user would take its figures for current ones.
// A page that is slow to make, as a search for files at risk can be, is asked for less often.
async function keepFresh(sections) {
  for (let took = 0; ; ) {
    await pause(Math.max(2000, 3 * took));
    if (document.hidden) {
      continue;
    }
    const start = performance.now();
    const late = setTimeout(() => trouble.report("refusal", trouble.refusal || "The cluster is slow to answer."), 20000);
    try {
      await refresh(sections);
      took = performance.now() - start;
      trouble.updated = new Date();
      trouble.report("refusal", "");
    } catch (error) {
      took = 0;
      trouble.report("refusal", error.status ? error.message : "The page could not be refreshed.");
    }
    clearTimeout(late);
  }
}

// Logs in at another namenode, and opens this page there.
function handOver(origin, ticket) {
  const form = element("form", { method: "post", action: `${origin}/handover`, hidden: true });
  for (const [name, value] of Object.entries({ ticket, next: location.pathname + location.search })) {
    form.append(element("input", { name, value }));
  }
  // The other namenode trusts the ticket only if the browser tells it where the post comes from.
  document.head.append(element("meta", { name: "referrer", content: "strict-origin" }));
  document.body.appendChild(form).submit();
}

// When this namenode stops answering, the page goes on at another. If that would lose
// the user's work, it only offers to. A ticket lasts ten minutes, so it is renewed every minute.
async function watchNamenode(others) {
  const offer = document.querySelector("#offline button");
  let ticket = "";
  for (let issued = 0, misses = 0; ; await pause(misses === 1 ? 500 : 2000)) {
    misses = (await answers(location.origin)) ? 0 : misses + 1;
    trouble.report("silence", misses > 1 ? "This namenode is not answering." : "");
    if (misses === 0 && others.length > 0 && Date.now() - issued > 60000) {
      await ask("/handover/ticket", { method: "POST", signal: AbortSignal.timeout(5000) })
        .then((text) => ([ticket, issued] = [text, Date.now()]), () => {}); // the next round tries again
      document.body.toggleAttribute("data-can-hand-over", Boolean(ticket));
    }
    const other = misses > 1 && (await firstThatAnswers(others));
    Object.assign(offer, { hidden: !other, textContent: `Go on at ${other}`, onclick: () => handOver(other, ticket) });
    if (other && !document.querySelector(":popover-open, #uploads li")) {
      handOver(other, ticket);
      await pause(30000); // the other namenode may be waiting for an election
    }
  }
}

// A double click sends a form once. Its second half may also land on the next page, and does nothing there.
function sendFormsOnce() {
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, { capture: true });
  document.addEventListener("submit", (event) => {
    if (event.target.ariaBusy) {
      event.preventDefault();
    } else if (event.target.method === "post") {
      event.target.ariaBusy = "true";
    }
  });
  const release = () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null));
  window.addEventListener("pageshow", release);
  window.navigation?.addEventListener("navigateerror", release); // the user has pressed Stop
}

async function preview(section) {
  const limit = 64 * 1024;
  const remark = section.querySelector("h2 span");
  const text = section.querySelector("pre");
  try {
    const reply = await fetch(section.dataset.source, { headers: { Range: `bytes=0-${limit - 1}` } });
    if (!reply.ok) {
      throw new Error(reply.statusText);
    }
    const bytes = new Uint8Array(await reply.arrayBuffer());
    if (bytes.includes(0)) {
      return; // it is not text
    }
    text.textContent = new TextDecoder().decode(bytes, { stream: true });
    remark.textContent = section.dataset.size > limit ? "of the first 64 KiB" : "";
  } catch {
    remark.textContent = `could not be fetched from ${new URL(section.dataset.source).origin}`;
    text.hidden = true;
  }
  section.hidden = false;
}

const login = document.getElementById("login");
if (login) {
  // Only the user can change the fragment: the page's policies give no other site access to its window.
  window.onhashchange = () => logInFromLink(login, false);
  logInFromLink(login, "foreign" in login.dataset);
}
const live = document.querySelectorAll("[data-live]");
if (live.length > 0) {
  keepFresh(live);
}
document.querySelectorAll("#preview").forEach(preview);
if ("namenodes" in document.body.dataset) {
  watchNamenode(words(document.body.dataset.namenodes));
}
sendFormsOnce();
