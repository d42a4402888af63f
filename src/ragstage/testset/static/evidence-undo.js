"use strict";
// The last save can also be undone from the page that follows the last question.

const takeBack = (edit) => ["/evidence/undo", edit, address("/evidence", { id: edit.case })];
const remember = undoable(`evidence ${byId("undo").dataset.file}`, takeBack);
