// Neo4j Browser runs this before its own scripts: a call is captioned with its service, and what
// failed is red. Browser's own styles go by label, and so cannot tell a failure.
(() => {
  const node = (caption, color, diameter) => ({
    caption, color, diameter, "border-color": "#5a6470", "text-color-internal": "#1d232b",
  });
  const styles = {
    "node.Tsegment": node("{Destination}", "#b9dcf2", "90px"),
    "node.Usegment": node("{key}", "#c9ced6", "50px"),
    "node.Hsegment": node("{DuName}", "#eceff2", "50px"),
    "node.Span": node("{service}", "#b9dcf2", "90px"),
    "node.Trace": node("{traceId}", "#c9ced6", "50px"),
    "node.Resource": node("{k8s.pod.name} {service.version}", "#eceff2", "90px"),
    "node.SpanEvent": node("{name} {exception.type}", "#fff3b8", "90px"),
    "node.Log": node("{body}", "#fff3b8", "90px"),
  };
  // Only once, so that a style which the user picks in Browser stays.
  if (!localStorage.getItem("cormel-import.styled")) {
    const stored = JSON.parse(localStorage.getItem("neo4j.grass")) || {};
    localStorage.setItem("neo4j.grass", JSON.stringify({ ...stored, ...styles }));
    localStorage.setItem("cormel-import.styled", "1");
  }

  const isBad = (value, good) => value !== undefined && value !== good;
  const hasFailed = ({ labels, propertyMap: properties }) =>
    labels.includes("Span") || labels.includes("Trace")
      ? properties.failed === "true"
      : isBad(properties.TransactionStatus, "OK") || isBad(properties.TreeStatus, "OK") ||
        isBad(properties.ReplyErrorCode, "0");

  document.head.appendChild(document.createElement("style")).textContent = `
    g.node[data-failed] circle.b-outline { fill: #c23300; stroke: #000; stroke-width: 5px }
    g.node[data-failed] text.caption { fill: #fff }`;
  new MutationObserver(() => {
    for (const element of document.querySelectorAll("g.node")) {
      if (element.__data__) element.toggleAttribute("data-failed", hasFailed(element.__data__));
    }
  }).observe(document.body, { childList: true, subtree: true });
})();
