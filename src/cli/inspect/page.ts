import { createHash } from 'node:crypto';

const style = `
  :root { color-scheme: light dark; font: 14px system-ui, sans-serif; }
  body { display: flex; flex-direction: column; height: 100vh; margin: 0; }
  p { margin: 0; padding: 8px 12px; border-bottom: 1px solid GrayText; }
  iframe { flex: 1; border: 0; }
`;

/** Reads nothing until the Inspector says that it listens, and starts again from the living actors each time it does. */
const script = `
  const frame = document.querySelector('iframe');
  const status = document.querySelector('p');
  const inspector = new URL(frame.dataset.src);
  let reader;

  function load() {
    reader = undefined;
    status.textContent = 'Waiting for the Inspector at ' + inspector.href;
    frame.src = inspector.href;
  }

  async function relay() {
    const self = (reader = {});
    let cursor;
    while (reader === self) {
      let pauseMs = 250;
      try {
        const response = await fetch(location.pathname + '/records?' + new URLSearchParams(cursor && { cursor }), { method: 'POST' });
        if (!response.ok) throw new Error(await response.text());
        const page = await response.json();
        if (reader !== self) return;
        // The Inspector cannot be told to forget actors, so after a gap it is loaded anew.
        if (cursor && page.isFresh) return load();
        for (const message of page.messages) frame.contentWindow.postMessage(message, inspector.origin);
        cursor = page.cursor;
        status.textContent = 'Inspecting ' + page.node + '. Steps left out by sampling: ' + page.skipped;
      } catch (error) {
        status.textContent = 'Not attached, still trying: ' + error.message;
        pauseMs = 1000;
      }
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
  }

  addEventListener('message', ({ source, origin, data }) => {
    if (source === frame.contentWindow && origin === inspector.origin && data?.type === '@statelyai.connected') relay();
  });
  load();
`;

function digest(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

export function contentPolicy(inspector: URL): string {
  const allowed = `script-src ${digest(script)}; style-src ${digest(style)}; frame-src ${inspector.origin}`;
  return `default-src 'none'; ${allowed}; connect-src 'self'; frame-ancestors 'none'`;
}

export function pageHtml(inspector: URL): string {
  const source = inspector.href.replace(/[&"<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>xce inspect</title>
<style>${style}</style>
<p></p>
<iframe title="Stately Inspector" sandbox="allow-scripts allow-same-origin" data-src="${source}"></iframe>
<script type="module">${script}</script>
</html>`;
}
