// Jobs done in plain words on real libraries, and judged by each library's own state.
import assert from "node:assert/strict";
import { hasDesktop, startDesktop } from "./support/desktop.ts";
import { serveWidget } from "./support/libraries.ts";
import { type Scene, scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

/** Runs a job on a page of fixtures/widgets twice: in a launched browser, and behind the tab that a person is using. */
function widget(name: string, page: string, job: (s: Scene) => Promise<void>): void {
  scene(name, async (s) => {
    await s.ok("open_url", { url: await serveWidget(s.site, page) });
    await job(s);
  });

  scene(`${name}, in a background tab`, async (s) => {
    const url = await serveWidget(s.site, page);
    const person = await s.attach();
    const own = s.site.page(`<textarea autofocus></textarea><script>onblur = () => did("lost the focus")</script>`);
    await person.open(own);
    await s.ok("open_url", { url });
    await job(s);
    assert.equal(await person.frontUrl(), own);
    s.saw();
  });
}

widget("React: a controlled form keeps what was typed and what was cleared", "react_form", async (s) => {
  await s.type("Name", "Grace Hopper");
  await s.type("Nickname", "");
  assert.equal((await s.type("Team code", "navy")).value, "NAVY");
  await s.type("First day", "2031-03-10");
  await s.type("Plan", "Studio");
  await s.type("Notes", "First line\nSecond line");
  await s.type("Newsletter", "false");
  await s.ok("click", "Save");
  assert.deepEqual(await s.js("saved"), {
    company: "Analytical Engines",
    name: "Grace Hopper",
    nickname: "",
    code: "NAVY",
    start: "2031-03-10",
    plan: "pro",
    notes: "First line\nSecond line",
    newsletter: false,
  });
});

widget("Bootstrap: a modal's field and button win over their twins behind it", "bootstrap_modal", async (s) => {
  const { changes } = await s.ok("click", "Rename");
  assert.match(changes.text, /Rename the project/);
  await s.type("Title", "Apollo");
  await s.ok("click", "Save");
  await s.ok("click", "Archive");
  assert.deepEqual(await s.js("saved"), ["Apollo", "archive"]);
  assert.equal(await s.js(`document.querySelector("#filter").value`), "");
});

widget("Shoelace: inputs, selects, checkboxes and a dialog in shadow roots", "shoelace_kit", async (s) => {
  await s.type("Subject", "The printer is on fire");
  await s.type("Priority", "High");
  await s.ok("click", "Team");
  await s.ok("click", "Support");
  assert.equal((await s.ok("click", "Notify me")).checked, true);
  await s.type("Public", "false");
  await s.ok("click", "Review");
  await s.type("Comment", "Third floor");
  await s.ok("click", "Save");
  assert.deepEqual(await s.js("saved"), {
    subject: "The printer is on fire",
    priority: "high",
    team: "support",
    notify: "on",
    comment: "Third floor",
  });
});

widget("react-select: Niger is chosen, not Nigeria", "react_select", async (s) => {
  await s.type("Destination", "Niger");
  await s.ok("click", "Niger");
  assert.deepEqual(await s.js("chosen"), { destination: "niger" });

  // With the menu open, the other field's value is a second "Niger" on the page.
  await s.ok("click", "Origin");
  await s.ok("click", "Niger");
  assert.deepEqual(await s.js("chosen"), { destination: "niger", origin: "niger" });
});

widget("flatpickr: the read-only input is left alone, and days are picked by clicking", "flatpickr_date", async (s) => {
  await s.fails("type", { selector_or_text: "Arrival", text: "2031-03-18" }, /read-only/);
  assert.deepEqual(await s.js("arrival()"), ["2031-03-10", "2031-03-10"]);

  await s.ok("click", "Arrival");
  await s.ok("click", "18");
  assert.deepEqual(await s.js("arrival()"), ["2031-03-18", "2031-03-18"]);

  await s.ok("click", "Arrival");
  await s.type("Month", "July");
  await s.ok("click", "July 4, 2031");
  assert.deepEqual(await s.js("arrival()"), ["2031-07-04", "2031-07-04"]);
});

widget("Quill: a draft is cleared, written anew and made bold", "quill_editor", async (s) => {
  await s.type("An old draft", "");
  assert.equal(await s.js("quill.getText()"), "\n");

  // Typed key by key, "1. " would start a list.
  const text = "Dear <team> & friends,\n1. Grüße 👋";
  assert.equal((await s.type("Write something", text)).value, undefined);
  assert.deepEqual(await s.js("quill.getContents().ops"), [{ insert: `${text}\n` }]);

  await s.type("Message", "Thanks");
  await s.ok("press", { key: "Control+a" });
  await s.ok("click", "Bold");
  assert.equal(await s.js("quill.getSemanticHTML()"), "<p><strong>Thanks</strong></p>");
});

const CODE = `function greet(names) {
    for (const name of names) {
        if (name) {
            say("Hello, " + name, { loud: [true] });
        }

    }
  // Left open on purpose: ( [ { "
}
`;

for (const [editor, page] of [["CodeMirror", "codemirror_editor"], ["Monaco", "monaco_editor"]]) {
  widget(`${editor}: code gains no indents and no closing braces`, page, async (s) => {
    await s.ok("wait_for", "nothing yet");
    assert.equal((await s.type("nothing yet", CODE)).value, undefined);
    assert.equal(await s.js("source()"), CODE);

    // An editor draws only the lines in view, and the read-back must not take that for a difference.
    const long = CODE.repeat(15);
    assert.equal((await s.type("Source", long)).value, undefined);
    assert.equal(await s.js("source()"), long);

    const partial = await s.ok("get_page_text");
    assert.match(partial.hint, /editor/);
    assert.equal(await s.text({ within: "Source", max_chars: 60_000 }), long);
    await s.type("Source", `${long}// last`);
    await s.ok("type", { selector_or_text: "Source", replace: "// last", text: "// end" });
    assert.equal(await s.js("source()"), `${long}// end`);

    await s.type("Source", "");
    assert.equal(await s.js("source().length"), 0);
  });
}

widget("Dropzone: each file reaches only its own zone's endpoint", "dropzone_zones", async (s) => {
  const received: string[] = [];
  s.site.serve("/upload/*", async (request) => {
    const file = (await request.formData()).get("file") as File;
    received.push(`${new URL(request.url).pathname} ${file.name} ${await file.text()}`);
    return Response.json({});
  });
  await s.ok("upload_file", { selector_or_text: "Drop the contract here", paths: [s.file("terms.txt", "Agreed")] });
  await eventually(() => received.length >= 1);
  await s.ok("upload_file", { selector_or_text: "Drop a photo here", paths: [s.file("face.txt", ":-)")] });
  await eventually(() => received.length >= 2);
  assert.deepEqual(received, ["/upload/contract terms.txt Agreed", "/upload/photo face.txt :-)"]);
});

widget("SortableJS: a row lands exactly in the other's place, down and up", "sortable_list", async (s) => {
  const drags = [
    ["native", "Plan", "Test", "Design Build Test Plan Ship"],
    ["native", "Ship", "Build", "Design Ship Build Test Plan"],
    ["pointer", "Peel", "Chop", "Wash Chop Peel Boil Serve"],
    ["pointer", "Boil", "Wash", "Boil Wash Chop Peel Serve"],
  ];
  for (const [list, from, to, order] of drags) {
    await s.ok("drag", { from, to });
    assert.equal(await s.js(`order.${list}`), order, `${from} to ${to}`);
  }
});

widget("Select2: options from a search, one or several, and its own list", "select2_search", async (s) => {
  const names = ["Acme Ropes", "Acme Hooks", "Bergen", "Brest"];
  s.site.serve("/find", ({ url }) => {
    const found = names.filter((name) => name.includes(new URL(url).searchParams.get("q")!));
    return Response.json({ results: found.map((text) => ({ id: text, text })) });
  });
  for (
    const [field, text] of [["Supplier", "Acme Hooks"], ["Ports", "Brest"], ["Ports", "Bergen"], ["Unit", "Fathom"]]
  ) {
    assert.equal((await s.type(field, text)).value, undefined);
  }
  await s.fails("type", { selector_or_text: "Supplier", text: "Acme" }, /Acme Ropes, Acme Hooks/);
  assert.deepEqual(await s.js("chosen()"), ["Acme Hooks", ["Brest", "Bergen"], "Fathom"]);
});

scene("Monaco in a window: typing brings up no question about the clipboard", async (s) => {
  await s.start(await startDesktop(s));
  await s.ok("open_url", { url: await serveWidget(s.site, "monaco_editor") });
  await s.ok("wait_for", "nothing yet");
  for (const code of [CODE, "https://example.com/a"]) {
    const { value, hint } = await s.type("Source", code);
    assert.deepEqual([value, hint, await s.js("source()")], [undefined, undefined, code]);
  }
}, hasDesktop);

widget(
  "Ant Design: selects that have a value, a list that draws ten options, and fields that act as they are left",
  "antd_form",
  async (s) => {
    assert.match((await s.ok("click", "Dock")).changes.text, /Dock 2/);
    await s.type("Dock", "Dock 25");
    await s.type("Crew", "Di");
    await s.type("Fee", "9000");
    await s.fails("click", "Save", /Fee.*5000.*no click/);
    await s.type("Due", "2031-03-04");
    await s.ok("click", "Save");
    assert.deepEqual(await s.js("saved"), { Dock: "Dock 25", Crew: ["Cy", "Di"], Fee: 5000, Due: "2031-03-04" });
  },
);
