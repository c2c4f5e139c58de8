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
  let sending = Promise.resolve(); // One file at a time, since the kernel joins the pieces as they come.
  const send = async (file, input, revision) => {
    for (let offset = 0; offset === 0 || offset < file.size; offset += PIECE_BYTES) {
      const data = await base64Of(file.slice(offset, offset + PIECE_BYTES));
      model.send({ action: "upload", value: JSON.stringify({ name: file.name, size: file.size, input, offset, data }), revision });
    }
  };
  el.addEventListener("change", ({ target }) => {
    if (!target.files?.length) return;
    const [file, input, revision] = [target.files[0], target.dataset.upload, model.get("revision")];
    target.value = ""; // Or choosing the same file again would not count as a change.
    const next = () => send(file, input, revision);
    sending = sending.then(next, next);
  });
  return renderPanel({ model, el });
}
