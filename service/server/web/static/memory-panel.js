// The side panel for one memory: its versions, links and conflicts, and the buttons that change it.

import { request } from "./api.js";
import { definitionList, h, relativeTime, section } from "./dom.js";
import { errorText, labelledField, openDialog, toast } from "./forms.js";
import { navigate, recordLink, recordUrl } from "./router.js";

/** Builds the panel. After a change it calls `onChange` with the id of the memory to show next, or null for none. */
export function memoryPanel({ memory, versions, named }, onChange) {
  const path = `/memories/${memory.id}`;

  async function change(message, ...requestArgs) {
    const result = await request(...requestArgs);
    toast(message);
    onChange(result.forgotten ? null : result.id);
  }

  const changeOnClick =
    (message, ...requestArgs) =>
    () =>
      change(message, ...requestArgs).catch((error) => toast(errorText(error), "failed"));

  const supersede = () =>
    openDialog({
      title: "Supersede this memory",
      body: [
        labelledField("What holds now", h("textarea", { name: "text", rows: 6, required: true }, memory.text)),
        labelledField("Why it changed", h("input", { name: "reason", required: true, autocomplete: "off" })),
      ],
      submitLabel: "Supersede",
      submit: (values) => change("Superseded.", "POST", `${path}/supersede`, { ...values, certainty: "confirmed" }),
    });

  const forget = () =>
    openDialog({
      title: "Forget this memory?",
      body: [h("p.item.prose.long", memory.text), h("p", "Its text is erased from every store and file, for good.")],
      submitLabel: "Forget",
      tone: "danger",
      submit: () => change("Forgotten.", "DELETE", path),
    });

  const button = (label, onclick) => h("button", { "data-key": label.toLowerCase(), onclick }, label);

  const conflict = (other) => {
    const settle = (verdict) =>
      changeOnClick("Settled.", "POST", "/review", { keep: memory.id, other: other.id, ...verdict });
    return h(
      "div.callout",
      h("p.prose.long", recordLink(other.id, other.text, other.project)),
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
      h("span.line", h("i.dot"), one.current ? "Current" : "Earlier", h("span.muted", relativeTime(one.created_at))),
      h(
        "a.decision",
        { href: recordUrl(one.id), "aria-current": one.id === memory.id && "true" },
        h("span.prose", one.text),
      ),
      one.supersedes.map(({ reason }) => reason && h("p.muted.prose", `Why it changed: ${reason}`)),
    );

  const links = (ids) =>
    ids.filter((id) => named[id]).map((id) => h("p.linked", recordLink(id, named[id].label, named[id].project)));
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
      h("button.quiet", { "aria-label": "Close", onclick: () => navigate({ memory: null }) }, "×"),
    ),
    memory.heading && h("h2", memory.heading),
    h("p.prose.long.statement", { tabindex: memory.text.length > 400 && 0 }, memory.text),
    h(
      "div.actions",
      memory.current && button("Confirm", changeOnClick("Confirmed.", "POST", `${path}/confirm`)),
      memory.current && button("Supersede", supersede),
      memory.current &&
        !(memory.thread || memory.event) &&
        button(
          memory.personal ? "Share" : "Make personal",
          changeOnClick("Changed.", "PATCH", path, { personal: !memory.personal }),
        ),
      restorable && button("Restore", changeOnClick("Restored.", "POST", `${path}/restore`)),
      button("Forget", forget),
    ),
    section("May conflict with", memory.conflicts.map(conflict)),
    section("Versions", versions.length > 1 && h("ol.timeline", versions.toReversed().map(version))),
    section(
      "Built on a superseded version",
      memory.built_on_it.map(({ id, title }) => h("p.linked", recordLink(id, title))),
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
      definitionList({
        Confidence: memory.confidence.toFixed(2),
        Priority: memory.priority,
        Project: memory.project,
        "Only in": memory.paths.map((glob) => h("p", h("code", glob))),
        "Only on branch": memory.branch,
        "Seen by": memory.personal ? "Its author only" : "Everyone in the project",
        Tags: memory.tags.map((tag) => h("span.tag", tag)),
        Files: files,
        Author: memory.author,
        "Shared by": memory.shared_by,
        Source: memory.source,
        Written: relativeTime(memory.created_at),
        Id: h("code", memory.id),
      }),
    ),
  ];
}
