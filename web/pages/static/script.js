// The pages work without this script, except for the login link, live figures, text
// previews and uploads. Text from the cluster only ever goes into textContent.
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

// Replaces the sections that have changed, except one that the user is working in.
function update(sections, fresh) {
  for (const section of sections) {
    const replacement = fresh.getElementById(section.id);
    const selection = getSelection();
    if (section.isEqualNode(replacement) || (!selection.isCollapsed && selection.containsNode(section, true))) {
      continue;
    }
    const focused = section.contains(document.activeElement) && document.activeElement.getAttribute("href");
    section.className = replacement.className;
    section.replaceChildren(...replacement.childNodes);
    if (focused) {
      section.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
  }
}

// A page that cannot be refreshed says so, or the user would take its figures for current ones.
async function keepFresh(sections) {
  const banner = document.getElementById("offline");
  let updated = new Date();
  for (;;) {
    await new Promise((wake) => {
      document.onvisibilitychange = wake;
      setTimeout(wake, 2000);
    });
    if (document.hidden) {
      continue;
    }
    let problem = "";
    try {
      const reply = await fetch(location.pathname, { headers: scripted, signal: AbortSignal.timeout(10000) });
      const body = await reply.text();
      if (reply.ok) {
        update(sections, new DOMParser().parseFromString(body, "text/html"));
        updated = new Date();
      } else {
        problem = body;
      }
    } catch {
      problem = "This namenode is not answering.";
    }
    const message = problem && `${problem} What you see is from ${updated.toLocaleTimeString()}.`;
    if (banner.textContent !== message) {
      banner.textContent = message;
    }
    banner.hidden = !problem;
    document.body.classList.toggle("outdated", Boolean(problem));
  }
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

function put(address, file, progress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.upload.onprogress = (event) => (progress.value = event.loaded / (event.total || 1));
    request.onload = () => (request.status < 300 ? resolve() : reject(new Error(request.responseText)));
    request.onerror = () => reject(new Error(`The upload to ${new URL(address).origin} broke off.`));
    request.send(file);
  });
}

// Uploads go one at a time, straight to a datanode. The page reloads once all have succeeded.
function acceptUploads(input) {
  const list = document.getElementById("uploads");
  let queue = Promise.resolve();
  let waiting = 0;

  async function upload(file, row, replace) {
    const [, progress, outcome] = row.children;
    let taken = false;
    try {
      const body = new URLSearchParams({ name: file.name, replace });
      const reply = await fetch(input.dataset.ticket, { method: "POST", headers: scripted, body });
      const answer = (await reply.text()).trim();
      taken = reply.status === 409;
      if (!reply.ok) {
        throw new Error(answer);
      }
      outcome.textContent = "Uploading";
      await put(input.dataset.datanode + answer, file, progress);
      progress.value = 1;
      outcome.textContent = "Done";
    } catch (error) {
      row.className = "failed";
      outcome.textContent = error.message + " ";
      outcome.append(element("button", {
        textContent: taken ? "Replace it" : "Try again",
        onclick: () => enqueue(file, row, replace || taken),
      }));
    }
    if (--waiting === 0 && !list.querySelector(".failed")) {
      location.reload();
    }
  }

  function enqueue(file, row, replace) {
    row.className = "";
    row.replaceChildren(
      element("span", { textContent: file.name }),
      element("progress", { value: 0, ariaLabel: file.name }),
      element("span", { className: "muted", textContent: "Waiting" }),
    );
    waiting++;
    queue = queue.then(() => upload(file, row, replace));
  }

  function add(files) {
    for (const file of files) {
      enqueue(file, list.appendChild(element("li")), false);
    }
  }

  document.getElementById("choose").onclick = () => input.click();
  input.onchange = () => {
    add(input.files);
    input.value = "";
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    add(event.dataTransfer.files);
  };
  window.onbeforeunload = (event) => {
    if (waiting > 0) {
      event.preventDefault();
    }
  };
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
document.querySelectorAll("#upload").forEach(acceptUploads);
