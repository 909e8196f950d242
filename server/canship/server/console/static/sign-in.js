import { createElement as h } from "./dom.js";
import { tokenStorage } from "./gateway/api.js";
import { renderNotice } from "./widgets/states.js";

export function renderSignInForm(errorMessage, onToken) {
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*", // An HTTP header value allows only printable ASCII.
    title: "A token has no spaces or accents.",
  });
  const handleSubmit = (event) => {
    event.preventDefault();
    tokenStorage.setToken(input.value.trim());
    onToken();
  };
  return h(
    "form.card.sign-in",
    { onsubmit: handleSubmit },
    h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "Sign in to canship"),
    errorMessage && renderNotice("error", errorMessage),
    h("label.field", "Access token", input),
    h("button.primary", "Sign in"),
    h(
      "p.muted",
      "Your administrator makes one with ",
      h("code", "canship access grant NAME --role promise"),
    ),
  );
}

/** Clears the drafts as well as the token, so that the next user of this tab cannot read them. */
export function signOut() {
  sessionStorage.clear();
  location.reload();
}
