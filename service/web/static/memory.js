// One memory: its versions, links and conflicts, and what a person can do to it.

import { send } from "./api.js";
import { ago, facts, h, section } from "./dom.js";
import { dialog, explain, field, toast } from "./forms.js";
import { addressOf, go, link } from "./route.js";

/** `changed` is called with the id of the memory to show next. */
export function memoryPanel({ memory, versions, named }, changed) {
  const path = `/memories/${memory.id}`;

  async function change(note, ...request) {
    const result = await send(...request);
    toast(note);
    changed(result.forgotten ? null : result.id);
  }

  const direct =
    (note, ...request) =>
    () =>
      change(note, ...request).catch((error) => toast(explain(error), "failed"));

  const supersede = () =>
    dialog({
      title: "Supersede this memory",
      body: [
        field("What holds now", h("textarea", { name: "text", rows: 6, required: true }, memory.text)),
        field("Why it changed", h("input", { name: "reason", required: true, autocomplete: "off" })),
      ],
      verb: "Supersede",
      submit: (values) => change("Superseded.", "POST", `${path}/supersede`, { ...values, certainty: "confirmed" }),
    });

  const forget = () =>
    dialog({
      title: "Forget this memory?",
      body: [h("p.item.prose.long", memory.text), h("p", "Its text is erased from every store and file, for good.")],
      verb: "Forget",
      tone: "danger",
      submit: () => change("Forgotten.", "DELETE", path),
    });

  const button = (label, onclick) => h("button", { "data-key": label.toLowerCase(), onclick }, label);

  const conflict = (other) => {
    const settle = (verdict) => direct("Settled.", "POST", "/review", { keep: memory.id, other: other.id, ...verdict });
    return h(
      "div.callout",
      h("p.prose.long", link(other.id, other.text, other.project)),
      h(
        "div.actions",
        button("Keep this one", settle({})),
        button("Keep the other", settle({ keep: other.id, other: memory.id })),
        button("Both hold", settle({ both: true })),
      ),
    );
  };

  const version = (one) =>
    h(
      `li.${one.current ? "green" : "superseded"}`,
      h("span.line", h("i.dot"), one.current ? "Current" : "Earlier", h("span.muted", ago(one.created_at))),
      h(
        "a.decision",
        { href: addressOf(one.id), "aria-current": one.id === memory.id && "true" },
        h("span.prose", one.text),
      ),
      one.supersedes.map(({ reason }) => reason && h("p.muted.prose", `Why it changed: ${reason}`)),
    );

  const links = (ids) =>
    ids.filter((id) => named[id]).map((id) => h("p.linked", link(id, named[id].label, named[id].project)));
  const stage = memory.current ? memory.stage : "superseded";
  const last = versions.at(-1).id === memory.id;
  const restorable = last && (memory.stage === "soil" || (!memory.current && (memory.superseded_by || !memory.event)));
  const files = memory.files.map((file) =>
    h(
      "p",
      h("code", file),
      Object.hasOwn(memory.stale_files, file) && h("span.tag.conflicts", memory.stale_files[file]),
    ),
  );
  return [
    h(
      "div.head",
      h(`span.badge.${stage}`, h("i.dot"), stage),
      h("span.muted", `${memory.certainty} ${memory.kind}`),
      h("button.quiet", { "aria-label": "Close", onclick: () => go({ memory: null }) }, "×"),
    ),
    memory.heading && h("h2", memory.heading),
    h("p.prose.long.statement", { tabindex: memory.text.length > 400 && 0 }, memory.text),
    h(
      "div.actions",
      memory.current && button("Confirm", direct("Confirmed.", "POST", `${path}/confirm`)),
      memory.current && button("Supersede", supersede),
      restorable && button("Restore", direct("Restored.", "POST", `${path}/restore`)),
      button("Forget", forget),
    ),
    section("May conflict with", memory.conflicts.map(conflict)),
    section("Versions", versions.length > 1 && h("ol.timeline", versions.toReversed().map(version))),
    section(
      "Built on a superseded version",
      memory.built_on_it.map(({ id, title }) => h("p.linked", link(id, title))),
    ),
    section("Produced by", links([memory.event])),
    section("About", links(memory.about)),
    section(
      "Links to",
      links(memory.links),
      memory.unresolved_links.map((name) => h("p.muted", `${name} (not found)`)),
    ),
    section("Backlinks", links(memory.backlinks)),
    section("Related", links(memory.related)),
    section(
      "Details",
      facts({
        Confidence: memory.confidence.toFixed(2),
        Priority: memory.priority,
        Project: memory.project,
        Tags: memory.tags.map((tag) => h("span.tag", tag)),
        Files: files,
        Author: memory.author,
        Source: memory.source,
        Written: ago(memory.created_at),
        Id: h("code", memory.id),
      }),
    ),
  ];
}
