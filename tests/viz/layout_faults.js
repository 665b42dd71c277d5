// Lists what makes the page hard to read at this width. An empty list means that nothing does.
() => {
  const main = document.querySelector('[data-testid="stMain"]');
  const all = (selector, root = main) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const name = (element) => element.textContent.slice(0, 50);
  const overlap = (a, b, slack) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
  const faults = [];

  for (const element of [main, ...all(".stHtml, .ms-bar, .st-key-stepper, .ms-table-box, .st-key-lineage")]) {
    if (element.scrollWidth > element.clientWidth + 1) faults.push(`too wide: ${name(element)}`);
  }
  for (const chart of all(".stPlotlyChart")) {
    const labels = all(".cartesianlayer text, .annotation-text", chart).filter((text) => box(text).width);
    labels.forEach((label, index) => {
      const { left, right } = box(label);
      if (left < box(chart).left - 1 || right > box(chart).right + 1) faults.push(`cut off: ${name(label)}`);
      const other = labels.slice(0, index).find((each) => overlap(box(each), box(label), 4));
      if (other) faults.push(`overlap: ${name(other)} / ${name(label)}`);
    });
  }
  const live = box(document.querySelector(".st-key-live"));
  for (const tab of all(".ms-tab")) {
    if (overlap(box(tab), live, 0) || box(tab).right > innerWidth) faults.push(`covered: ${name(tab)}`);
  }
  // A long token, such as an id or a path, has to break somewhere. An ordinary word must not.
  const range = document.createRange();
  for (const part of all(".stHtml")) {
    const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/(?<!\S)[A-Za-z]{2,14}(?=[,.:]?(\s|$)|-\w{1,5}(\s|$))/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        const lines = [...range.getClientRects()].filter((line) => line.width);
        if (new Set(lines.map((line) => line.top)).size > 1) faults.push(`broken word: ${word[0]}`);
      }
    }
  }
  return faults;
}
