"use strict";
// Download links reuse `image.src` at run time. Embedding each image twice would double the file size.
const dialog = document.querySelector("dialog");
dialog.addEventListener("click", () => dialog.close());
// An open dialog has its own history entry, so Back closes it. Closing it in any other way removes that entry.
dialog.addEventListener("close", () => history.state?.isEnlarged && history.back());
addEventListener("popstate", () => dialog.close());
for (const image of document.querySelectorAll("figure > img")) {
  const figure = image.parentElement;
  const toolbar = Object.assign(document.createElement("p"), { className: "tools" });
  const enlargeButton = Object.assign(document.createElement("button"), { textContent: "Enlarge" });
  const downloadLink = Object.assign(document.createElement("a"), { textContent: "Download as PNG", href: image.src });
  downloadLink.download = `${figure.id.replace("figure-", "") || "figure"}.png`;
  image.onclick = enlargeButton.onclick = () => {
    dialog.querySelector("div").replaceChildren(Object.assign(new Image(), { src: image.src, alt: image.alt }));
    dialog.showModal();
    history.pushState({ isEnlarged: true }, "");
  };
  toolbar.append(enlargeButton, downloadLink);
  figure.append(toolbar);
}
