// Sends each photo on its own, so that one bad file leaves the others their answers.

const byId = (id) => document.getElementById(id);

async function show(file) {
  const [row, image, text] = ["li", "img", "span"].map((tag) => document.createElement(tag));
  Object.assign(image, { src: URL.createObjectURL(file), alt: "" });
  row.append(image, text);
  byId("answers").prepend(row);
  text.textContent = `${file.name}: ${await answerFor(file).catch(() => "The server did not answer.")}`;
}

async function answerFor(file) {
  const headers = byId("token").value ? { Authorization: `Bearer ${byId("token").value}` } : {};
  const response = await fetch("predict", { method: "POST", body: file, headers });
  if (response.status === 401) {
    byId("token-row").hidden = false;
    return "Type the server's token above, and give the photo again.";
  }
  const { error, predictions: [{ label, confidence, unfamiliar }] = [{}] } = await response.json();
  return error ?? `${label ?? "no label"}, ${Math.round(100 * confidence)}% sure${unfamiliar ? "; but it is unlike the labelled photos" : ""}`;
}

async function showAll(files) {
  for (const file of files) await show(file);
}

byId("files").onchange = ({ target }) => showAll([...target.files]).then(() => (target.value = ""));
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  showAll([...event.dataTransfer.files]);
};
