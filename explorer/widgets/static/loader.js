// A relative import fails in an anywidget module. So each file in SOURCES, which assets.py puts
// above this text, becomes a blob URL, and imports are pointed at those.
const urls = new Map();

function urlOf(name) {
  if (!urls.has(name)) {
    const text = SOURCES[name].replace(/from "\.\/([\w-]+\.js)"/g, (_, file) => `from "${urlOf(file)}"`);
    const blob = new Blob([`${text}\n//# sourceURL=cubin-explorer/${name}`], { type: "text/javascript" });
    urls.set(name, URL.createObjectURL(blob));
  }
  return urls.get(name);
}

const main = await import(urlOf("main.js"));
urls.forEach((url) => URL.revokeObjectURL(url));

export default { render: main.render };
