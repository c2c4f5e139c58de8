// The form for a run's inputs: a panel that also sends the files that are chosen in it.

const PIECE_BYTES = 2 << 20; // Jupyter's server drops the connection at a message of 10 MiB.

function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

function renderInputs({ model, el }) {
  async function upload(file, input) {
    const [id, revision] = [String(Math.random()), model.get("revision")];
    const send = (action, fields) => model.send({ action, value: JSON.stringify({ id, ...fields }), revision });
    // Before anything is awaited, so that the kernel hears of the file ahead of a click on Run.
    send("expect", { name: file.name, size: file.size, input });
    try {
      for (let offset = 0; offset === 0 || offset < file.size; offset += PIECE_BYTES) {
        send("upload", { data: await base64Of(file.slice(offset, offset + PIECE_BYTES)) });
      }
    } catch (error) {
      send("upload", { error: error.message });
    }
  }
  el.addEventListener("change", ({ target }) => {
    if (!target.files?.length) return;
    upload(target.files[0], target.dataset.upload);
    target.value = ""; // Or choosing the same file again would not count as a change.
  });
  return renderPanel({ model, el });
}
