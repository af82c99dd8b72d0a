"""One module for each page. Each lists its `PAGES`, and is found by `site`.

A page's template extends `layout.html`, and `parts.html`, `diffs.html` and `cards.html` have the shared macros. A part
with an id and `data-live` follows the log. A form with `data-post` is sent to the API. `static/actions.js` and
`static/app.js` list the other attributes.
"""
