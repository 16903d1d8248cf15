// Uploads of files and folders, on a directory's page. It uses the functions of script.js.
// An item is { name, file }. Its name is its path below the directory, and a folder has no file.
"use strict";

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

// Yields the items of a dropped file or folder, each folder before what it holds.
// One that cannot be read has an error.
async function* itemsOfEntry(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) {
      yield { name, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) };
      return;
    }
    yield { name };
    const reader = entry.createReader();
    for (let part; (part = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length > 0; ) {
      for (const child of part) {
        yield* itemsOfEntry(child);
      }
    }
  } catch (error) {
    yield { name, error };
  }
}

async function* itemsOfDrop(dropped) {
  for (const { entry, file } of dropped) {
    yield* entry ? itemsOfEntry(entry) : [{ name: file.name, file }];
  }
}

// Yields the items of a file dialog. For a folder, it gives only the files.
function* itemsOfDialog(files) {
  const folders = new Set([""]);
  for (const file of files) {
    const folder = file.webkitRelativePath.split("/").slice(0, -1).join("/");
    if (!folders.has(folder)) {
      folders.add(folder);
      yield { name: folder };
    }
    yield { name: file.webkitRelativePath || file.name, file };
  }
}

// Uploader sends items one at a time, straight to a datanode. Each has a row until it has succeeded.
class Uploader {
  queue = Promise.resolve();
  waiting = 0;
  files = 0; // that this batch has uploaded
  arrived = new Set(); // the directory's new names, since the listing was last refreshed
  datanode; // the one in use, until an upload to it fails

  constructor(list) {
    this.list = list;
    this.datanodes = words(list.dataset.datanodes);
  }

  async add(items) {
    if (this.waiting++ === 0) {
      this.files = 0;
      document.getElementById("notice").textContent = "";
    }
    for await (const item of items) {
      this.enqueue(item, this.list.appendChild(element("li")));
    }
    this.finishOne();
  }

  enqueue(item, row) {
    row.className = "";
    row.replaceChildren(
      element("span", { textContent: item.name }),
      element("progress", { value: 0, ariaLabel: item.name }),
      element("span", { className: "muted", textContent: "Waiting" }),
    );
    this.waiting++;
    this.queue = this.queue.then(() => this.attempt(item, row));
  }

  async attempt(item, row) {
    const [, progress, outcome] = row.children;
    outcome.textContent = "Uploading";
    try {
      await this.send(item, progress);
      row.remove();
      this.arrived.add(item.name.split("/")[0]);
    } catch (error) {
      const taken = error.status === 409;
      row.className = "failed";
      outcome.textContent = error.message + " ";
      if (!item.error) {
        const again = { ...item, replace: item.replace || taken };
        outcome.append(element("button", { textContent: taken ? "Replace it" : "Try again", onclick: () => this.enqueue(again, row) }));
      }
      outcome.append(element("button", { textContent: "Skip", onclick: () => row.remove() }));
    }
    await this.finishOne();
  }

  async send({ name, file, error, replace = false }, progress) {
    if (error) {
      throw error;
    }
    const request = { method: "POST", body: new URLSearchParams({ name, replace }) };
    if (!file) {
      await ask(this.list.dataset.mkdir, request);
      return;
    }
    const address = await ask(this.list.dataset.ticket, request);
    const datanode = this.datanode ?? (await firstThatAnswers(this.datanodes));
    if (!datanode) {
      throw new Error(`The browser gets no answer from a datanode, such as ${this.datanodes[0]}.`);
    }
    this.datanode = undefined;
    this.datanodes = [...this.datanodes.filter((other) => other !== datanode), datanode]; // after a failure, it is the last choice
    await put(datanode + address, file, progress);
    this.datanode = datanode;
    this.files++;
  }

  async finishOne() {
    if (--this.waiting > 0 || this.arrived.size === 0) {
      return;
    }
    const names = this.arrived;
    this.arrived = new Set();
    let message = `Uploaded ${this.files} ${this.files === 1 ? "file" : "files"}.`;
    await showEntries(names).catch(() => (message += " The listing could not be refreshed."));
    Object.assign(document.getElementById("notice"), { className: "banner", textContent: message });
  }
}

// Refreshes the listing, and marks some names in it. If none is on this page, it jumps to the first.
async function showEntries(names) {
  const listing = document.getElementById("listing");
  const rows = () => [...listing.querySelectorAll("tr[data-name]")].filter((row) => names.has(row.dataset.name));
  await refresh([listing]);
  if (rows().length === 0) {
    const address = "?" + new URLSearchParams({ from: [...names].sort()[0] });
    await refresh([listing], address);
    history.replaceState(null, "", address);
  }
  rows().forEach((row) => row.classList.add("uploaded"));
  if (!document.querySelector("#uploads .failed")) {
    rows()[0]?.scrollIntoView({ block: "nearest" });
  }
}

function acceptUploads(list) {
  const uploader = new Uploader(list);
  for (const button of document.querySelectorAll("[data-chooses]")) {
    const input = document.getElementById(button.dataset.chooses);
    button.onclick = () => input.click();
    input.onchange = () => {
      uploader.add(itemsOfDialog([...input.files]));
      input.value = "";
    };
  }
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    const files = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    uploader.add(itemsOfDrop(files.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }))));
  };
  window.onbeforeunload = (event) => {
    if (uploader.waiting > 0) {
      event.preventDefault();
    }
  };
}

document.querySelectorAll("#uploads").forEach(acceptUploads);
