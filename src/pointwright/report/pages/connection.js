// Thrown when no answer comes, so that it is not known what became of the request.
class ServerGone extends Error {}

// The page's side of teach_server.py. Addresses are relative, so they carry the page's secret.
class Connection {
  #lastEdit = Promise.resolve();

  constructor(scan, onChange) {
    Object.assign(this, { scan, onChange, isGone: false, unanswered: 0 });
    addEventListener("beforeunload", (event) => this.unanswered && event.preventDefault());
  }

  // Returns the answer's JSON, with the bytes that follow it as `bytes`. With a body, it is a POST.
  async ask(action, query = {}, body = undefined) {
    let response, buffer;
    try {
      response = await fetch(`${action}?${new URLSearchParams({ scan: this.scan, ...query })}`, body && { method: "POST", body });
      buffer = await response.arrayBuffer();
    } catch {
      response = null;
    }
    // 403: another server has the port now, with another secret.
    const isGone = !response || response.status === 403;
    if (isGone !== this.isGone) {
      this.isGone = isGone;
      this.onChange();
    }
    if (isGone) throw new ServerGone();
    const bytes = new Uint8Array(buffer), decode = (part) => new TextDecoder().decode(part);
    if (!response.ok) throw new Error(decode(bytes));
    const end = bytes.indexOf(0);
    return { ...JSON.parse(decode(bytes.subarray(0, end))), bytes: bytes.subarray(end + 1) };
  }

  // Like `ask`, for a change. Changes are sent one at a time, so they keep their order.
  edit(action, query = {}, body = new Uint8Array()) {
    this.unanswered++;
    const answer = this.#lastEdit.then(() => this.ask(action, query, body)).finally(() => this.unanswered--);
    this.#lastEdit = answer.catch(() => {});
    this.onChange();
    return answer;
  }

  // Waits until each change has been answered.
  async flush() {
    while (this.unanswered) await this.#lastEdit;
  }
}
