"""Pure functions on strings, which judges and metrics share.

- `sentences` splits text, and `markup` turns Markdown, HTML and JSON into plain sentences.
- `folding` normalizes text for matching quotes. `terms`, `numbers` and `quantities` do so for claims.
- `reading` gives an `excerpts.Excerpt` of an answer, without `wrappers`, `citations` and `courtesies`.
- `refusals` and `foreign_refusals` recognize answers that decline, and `language` text that is not English.
- `headers` checks what an HTTP header may hold, and `wording` words counts and lists for messages.
"""
