// Saves the file that the script made for a click, once.
export default function ({ data: { id, name, text } }) {
  if (window.memspanDownloaded === id) {
    return;
  }
  window.memspanDownloaded = id;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
